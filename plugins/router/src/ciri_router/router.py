"""Ranks subagents for a request, and hands it off if it opens with a phrase that can mean only one thing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ciri_core import Route

from .keywords import Keywords, stems
from .profile import LONGEST, Profile
from .triggers import Trigger, spaced

if TYPE_CHECKING:
    from .embeddings import Meanings

_CANDIDATES = 10
# These come from `benchmarks/routing.py --tuning`.
_KEYWORD_WEIGHT = 0.015
# A subagent that describes more takes more kinds of request, though each is further from its mean.
_BREADTH_WEIGHT = 0.04
# The built-ins fit nearly anything a little, and a specialist that fits is the better choice.
_BUILT_IN_WEIGHT = 0.7
_FITTING_SCORE = 0.5


class Router:
    def __init__(self, agents: Sequence[Profile]) -> None:
        self._agents = agents
        self._keywords = Keywords([agent.keywords for agent in agents])
        self._breadths = [_BREADTH_WEIGHT * math.log(min(len(set(stems(a.keywords))), 30) + 1) for a in agents]
        self._weights = [_BUILT_IN_WEIGHT if agent.built_in else 1 for agent in agents]
        self._triggers = [(Trigger(text, a.built_in), a) for a in agents if a.handoff for text in a.triggers]

    def route(self, request: str, follow_up: bool, meanings: Meanings | None) -> Route:
        request = request[:LONGEST]
        meanings = meanings if request.strip() else None
        scores = self._scores(request, meanings)
        order = sorted((i for i, agent in enumerate(self._agents) if agent.listed), key=lambda i: -scores[i])
        ranking = [(self._agents[i].name, scores[i]) for i in order[:_CANDIDATES]]

        asked = self._asked_for(request)
        if not asked:
            return Route(None, ranking, "the request opens with no trigger phrase")
        if len(asked) > 1:
            return Route(None, ranking, f"{' and '.join(agent.name for agent in asked)} share the trigger phrase")
        ((agent, (trigger, rest)),) = asked.items()
        if not (doubt := trigger.doubt(rest, follow_up)):
            reason = f'the request uses its trigger phrase "{trigger.text}"'
            return Route(agent.name, _with_first(agent.name, ranking), reason)
        # "Look up the weather" is for a weather specialist, if there is one.
        if agent.built_in and order and self._fits(request, order[0], scores, by_meaning=bool(meanings)):
            return Route(None, ranking, doubt)
        return Route(None, _with_first(agent.name, ranking), doubt)

    def _scores(self, request: str, meanings: Meanings | None) -> list[float]:
        scores = [_KEYWORD_WEIGHT * score for score in self._keywords.scores(request)]
        if meanings:
            parts = zip(scores, *meanings.scores(request), self._breadths, strict=True)
            scores = [(keywords + close + telling) / 2 + breadth for keywords, close, telling, breadth in parts]
        return [score * weight for score, weight in zip(scores, self._weights, strict=True)]

    def _asked_for(self, request: str) -> dict[Profile, tuple[Trigger, list[str]]]:
        """The subagents whose phrase opens the request, each with that phrase and the words after it."""
        text = spaced(request)
        found = [(a, trigger, rest) for trigger, a in self._triggers if (rest := trigger.rest(text)) is not None]
        # The longer phrase wins, and then the user's own subagent.
        best = max(((trigger.length, not a.built_in) for a, trigger, _ in found), default=None)
        return {a: (trigger, rest) for a, trigger, rest in found if (trigger.length, not a.built_in) == best}

    def _fits(self, request: str, index: int, scores: Sequence[float], *, by_meaning: bool) -> bool:
        """Whether a user's or plugin's specialist is on the request's subject, however close the others are."""
        if self._agents[index].built_in:
            return False
        if by_meaning:
            return scores[index] >= _FITTING_SCORE
        return self._keywords.shared(request, index) >= max(2, len(set(stems(request))) / 2)


def _with_first(name: str, ranking: Sequence[tuple[str, float]]) -> Sequence[tuple[str, float]]:
    """A trigger phrase outranks any score."""
    others = [(other, score) for other, score in ranking if other != name]
    return [(name, max([1.0, *(score for _, score in ranking)])), *others][:_CANDIDATES]
