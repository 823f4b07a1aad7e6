"""What the router reads of a subagent."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ciri_core import Subagent

#: Only this much of a request or a description is read, so that a huge one costs no more than a short one.
LONGEST = 1000
_MOST_EXAMPLES = 20
_MOST_CLAUSES = 8
_CLAUSE_BREAK = re.compile(r"[.!?;,:]\s+")
_NAME_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


class Profile(NamedTuple):
    """Equal for equal content, so that indexes outlast the `Subagent` objects, which are read afresh each request."""

    name: str
    description: str
    examples: tuple[str, ...]
    triggers: tuple[str, ...]
    handoff: bool
    listed: bool
    built_in: bool

    @classmethod
    def of(cls, agent: Subagent) -> "Profile":
        description, examples = agent.description[:LONGEST], tuple(agent.examples[:_MOST_EXAMPLES])
        built_in = agent.source == "built-in"
        return cls(agent.name, description, examples, tuple(agent.triggers), agent.handoff, agent.listed, built_in)

    @property
    def texts(self) -> Sequence[str]:
        """Its description, its name as words, and its examples."""
        return [self.description, _NAME_BREAK.sub(" ", self.name), *(text[:LONGEST] for text in self.examples)]

    @property
    def parts(self) -> Sequence[str]:
        """The things that it does: its description's clauses, and its examples."""
        description, _, *examples = self.texts
        return [*_CLAUSE_BREAK.split(description.strip())[:_MOST_CLAUSES], *examples]

    @property
    def keywords(self) -> str:
        """All of its words, with its name counted twice."""
        return " ".join([*(texts := self.texts), texts[1], *self.triggers])
