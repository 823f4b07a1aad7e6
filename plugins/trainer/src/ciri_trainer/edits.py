"""Tells the user's edits of a memory file from what a sync wrote, and carries them over to new text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import NamedTuple

_PASSAGE = re.compile(
    r"""
    (?P<gap> (?:^[ \t]*\n)* )
    (?P<text>
        ^[ \t]*``` [^`\n]* \n (?:.*\n)*? [ \t]*```.*  # a code block
      | ^\|.* (?:\n\|.*)*                             # a table
      | ^.*\S.*                                       # a line
    ) \n?
    """,
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class _Passage:
    """A line, a code block or a table: the least that can be moved without breaking the Markdown."""

    text: str
    #: The blank lines before it.
    gap: str = field(compare=False)
    by_user: bool = False


class _Heading(NamedTuple):
    text: str
    #: Tells apart two sections with one heading.
    occurrence: int


_TOP = _Heading("", 0)
_Sections = dict[_Heading, list[_Passage]]


class Edits:
    """How the `current` file differs from what was `generated`. Deleting the whole file asks for a new one."""

    def __init__(self, generated: str, current: str, removed_earlier: Sequence[str] = ()) -> None:
        self._generated = _parse(generated)
        self._current = {
            heading: _attribute(passages, self._generated.get(heading, []))
            for heading, passages in _parse(current).items()
        }
        #: The headings and passages that the user wrote.
        self.added: list[str] = []
        for heading, passages in self._current.items():
            if heading not in self._generated:
                self.added.append(heading.text)
            self.added += [passage.text for passage in passages if passage.by_user]

        #: Those that the user deleted, now or before an earlier sync.
        self.removed: list[str] = []
        if current.strip():
            self.removed = sorted({*removed_earlier, *_texts(self._generated)} - _texts(self._current))

    def without(self, text: str) -> str:
        """New text, less what the user deleted and what they wrote, which must stay theirs."""
        sections: _Sections = {}
        for heading, passages in _parse(text).items():
            users_texts = {passage.text for passage in self._current.get(heading, []) if passage.by_user}
            unwanted = users_texts.union(self.removed)
            rest = [passage for passage in passages if passage.text not in unwanted]
            is_users_section = heading.text in self.added and not rest
            if heading.text not in self.removed and not is_users_section:
                sections[heading] = rest
        return _render(sections)

    def applied_to(self, text: str) -> str:
        """New text, with what the user wrote under the same headings and near the same neighbours."""
        sections = _parse(self.without(text))
        order = list(sections)
        previous = _TOP
        for heading, passages in self._current.items():
            is_edited = heading not in self._generated or any(passage.by_user for passage in passages)
            if is_edited:
                sections[heading] = _merge(passages, sections.get(heading, []))
                if heading not in order:
                    order.insert(order.index(previous) + 1, heading)
            if heading in order:
                previous = heading
        return _render({heading: sections[heading] for heading in order})


def says_the_same(one: str, other: str) -> bool:
    """Whether two texts differ only in their blank lines."""
    return list(_parse(one).items()) == list(_parse(other).items())


def _attribute(passages: list[_Passage], generated: list[_Passage]) -> list[_Passage]:
    """A section's passages, with those that were not generated marked as the user's."""
    attributed: list[_Passage] = []
    for change, _, _, start, end in SequenceMatcher(None, generated, passages, autojunk=False).get_opcodes():
        attributed += [replace(passage, by_user=change != "equal") for passage in passages[start:end]]
    return attributed


def _merge(old: list[_Passage], new: list[_Passage]) -> list[_Passage]:
    """The new passages take the places of the old generated ones, so that a step of the user's keeps its turn."""
    merged: list[_Passage] = []
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        waiting = new[new_start:new_end]
        for passage in old[old_start:old_end]:
            if passage.by_user:
                merged.append(passage)
            elif waiting:
                merged.append(waiting.pop(0))
        merged += waiting
    return merged


def _parse(text: str) -> _Sections:
    sections: _Sections = {_TOP: []}
    heading = _TOP
    seen: Counter[str] = Counter()
    for match in _PASSAGE.finditer(text):
        passage = _Passage(match["text"], match["gap"])
        if re.match(r"##+ ", passage.text):
            seen[passage.text] += 1
            heading = _Heading(passage.text, seen[passage.text])
            sections[heading] = []
        else:
            sections[heading].append(passage)
    return sections


def _render(sections: _Sections) -> str:
    text = ""
    for heading, passages in sections.items():
        if heading != _TOP:
            text += f"\n{heading.text}\n"
        text += "".join(f"{passage.gap}{passage.text}\n" for passage in passages)
    return text.lstrip("\n")


def _texts(sections: _Sections) -> set[str]:
    texts = {heading.text for heading in sections}
    for passages in sections.values():
        texts.update(passage.text for passage in passages)
    return texts
