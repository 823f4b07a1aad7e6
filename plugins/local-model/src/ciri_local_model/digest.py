"""Cuts tools' results to the lines that bear on the question. A CPU reads only some lines a second."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile

from ciri_core import one_line

_HIT = re.compile(r"(.+?):(\d+):(.*)")
_MOST_HITS = 5
# Weaker hits than this share of the best one only mislead.
_WEAKEST = 0.55
_PAGE_CHARACTERS = 900
_LINES_AFTER_A_HIT = 6
_LINE_CHARACTERS = 130
_FILLER = frozenset(
    re.findall(r"\w+", "a an and are as at be by do does for from how i if in is it its many of on or that the this")
) | {"to", "what", "when", "where", "which", "who", "with"}


def words(text: str) -> list[str]:
    """The telling words of prose and of names in code, cut to their stems."""
    found = (word.lower() for word in re.findall(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])|\d+", text))
    return list(dict.fromkeys(re.sub(r"(?<=...)(ie[sd]|ing|e[sd]?|[sy])$", "", w) for w in found if w not in _FILLER))


def hits(results: Sequence[str], question: str) -> str:
    """The best lines of some searches. Of equals, the one that its search put first is better."""
    places: dict[tuple[str, ...], int] = {}
    for result in results:
        for place, hit in enumerate(filter(None, map(_HIT.fullmatch, result.splitlines()))):
            places.setdefault(hit.groups(), place)
    if not places:
        return results[0]
    score = _scorer([f"{file} {text}" for file, _, text in places], question)

    def merit(hit: tuple[str, ...]) -> float:
        file, _, text = hit
        # Long lines hold more words by chance.
        length, lateness = 1 + len(text.strip()) / 400, math.pow(1 + places[hit], 0.15)
        return (score(text) + score(f"{file} {text}")) / length / lateness

    ranked = sorted(places, key=merit, reverse=True)
    best: dict[str, str] = {}
    for file, line, text in takewhile(lambda hit: merit(hit) >= _WEAKEST * merit(ranked[0]), ranked):
        best.setdefault(one_line(text, _LINE_CHARACTERS), f"{file}:{line}")
    return "\n".join(f"{place}: {text}" for text, place in list(best.items())[:_MOST_HITS])


def block(result: str, number: int) -> str:
    """A page up to the end of what this line opens, or to just after the line if it opens nothing."""
    before, found, rest = f"\n{result}".partition(f"\n{number}\t")
    if not found:
        return result
    first, *after = re.sub(r"(?m)^\d+\t", "", rest).split("\n")
    inside = list(takewhile(lambda line: _indent(line) > _indent(first) or line.strip()[:1] in ")]", after))
    return "\n".join([before, first, *(inside if any(inside) else after[:_LINES_AFTER_A_HIT])])


def page(result: str, question: str) -> str:
    """A text whole if it is short, or else its best lines, each with those that follow it."""
    lines = [
        _narrowed(line) for line in re.sub(r"(?m)^\d+\t|^\[More follows.*", "", result).splitlines() if line.strip()
    ]
    scores = list(map(_scorer(lines, question), lines))
    kept: set[int] = set()
    room = _PAGE_CHARACTERS
    for best in sorted(range(len(lines)), key=lambda n: -scores[n]):
        for number in range(max(best - 1, 0), min(best + 4, len(lines))):
            if number not in kept and (room := room - len(lines[number]) - 1) >= 0:
                kept.add(number)
    marked = (line if n in kept else "…" for n, line in enumerate(lines) if n in kept or n - 1 in kept or not n)
    return "\n".join(marked)


def _narrowed(line: str) -> str:
    return " " * ((_indent(line) + 3) // 4) + one_line(line, 3 * _LINE_CHARACTERS)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _scorer(lines: Sequence[str], question: str) -> Callable[[str], float]:
    """Rare words of the question count most, and a name that it spells out counts again."""

    def terms(text: str) -> set[str]:
        return {*words(text), *re.findall(r"\b\w+?(?:_|[a-z][A-Z])\w+", text)}

    wanted = terms(question)
    counts = Counter(term for line in lines for term in wanted & terms(line))
    return lambda text: sum(math.log(2 + len(lines) / (1 + counts[term])) for term in sorted(wanted & terms(text)))
