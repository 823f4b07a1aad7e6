"""What the runtime says was done, and undone."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..text import one_line
from .events import Status


@dataclass(frozen=True)
class Receipt:
    """A subagent's result. The runtime writes all of it but `text`, and it covers descendants."""

    task_id: str
    status: Status
    reason: str
    changed: Sequence[str]
    commands: int
    refused: Sequence[str]
    #: Background commands that were left running.
    background: Sequence[str]
    text: str

    def __str__(self) -> str:
        lines = [
            f"task_id: {self.task_id}",
            f"status: {self.status}",
            *([f"reason: {one_line(self.reason, 1000)}"] if self.reason else []),
            f"changed: {_listed(self.changed)}",
            f"commands: {self.commands}",
            f"refused: {_listed(self.refused)}",
            *([f"background: {_listed(self.background)}"] if self.background else []),
        ]
        return "\n".join(line.rstrip() for line in lines) + f"\n\n{self.text}"


def _listed(items: Sequence[str]) -> str:
    # One line, so that a file's name or a command cannot forge another field.
    return ", ".join(one_line(item, 300) for item in items) or "none"


@dataclass(frozen=True)
class Undone:
    """What `ciri undo` did. Paths are as receipts give them."""

    request: str
    #: Put back as they were, or removed if the request made them.
    restored: Sequence[str]
    #: Left, because something else changed them since.
    changed_since: Sequence[str]
    #: Left: the project's other files that were modified from its first command to its end.
    changed_by_commands: Sequence[str]
    commands: Sequence[str]
