"""Ranks subagents for a request, and decides whether the match is clear enough to hand it off."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ciri_core import Route

from .keywords import Keywords, stems
from .profile import Profile
from .request import LONGEST, Word, about_code, asks, hints_at_code, leans_back, orders, words_of
from .triggers import Phrase, phrase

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
# A clear match leads the next by this much, and has this many of the request's stems.
_CLEAR_LEAD, _CLEAR_STEMS = 0.36, 2
# Examples widen the lead of wrong matches too.
_CLEAR_LEAD_WITH_EXAMPLES = 0.55
# By keywords alone, it scores this many times the next.
_CLEAR_RATIO = 3.2


class Router:
    def __init__(self, agents: Sequence[Profile]) -> None:
        self._agents = agents
        self._keywords = Keywords([agent.keywords for agent in agents])
        self._breadths = [_BREADTH_WEIGHT * math.log(min(len(set(stems(a.keywords))), 30) + 1) for a in agents]
        self._weights = [_BUILT_IN_WEIGHT if agent.built_in else 1 for agent in agents]
        self._phrases = [(phrase(text), agent) for agent in agents if agent.handoff for text in agent.triggers]

    def route(self, request: str, follow_up: bool, meanings: Meanings | None) -> Route:
        whole, request = len(request) <= LONGEST, request[:LONGEST]
        meanings = meanings if request.strip() else None
        scores = direct = [_KEYWORD_WEIGHT * score for score in self._keywords.scores(request)]
        if meanings:
            close, telling = meanings.scores(request)
            direct = [a + b for a, b in zip(direct, close, strict=True)]
            scores = [(a + b) / 2 + c for a, b, c in zip(direct, telling, self._breadths, strict=True)]
        scores, direct = ([s * w for s, w in zip(each, self._weights, strict=True)] for each in (scores, direct))
        order = sorted((i for i, agent in enumerate(self._agents) if agent.listed), key=lambda i: -scores[i])
        ranking = {self._agents[i].name: scores[i] for i in order[:_CANDIDATES]}
        is_clear = order and whole and self._is_far_ahead(request, order, direct, by_meaning=bool(meanings))
        leader = self._agents[order[0]] if is_clear else None
        rival = self._agents[order[0]] if order and self._fits(request, order[0], scores, bool(meanings)) else None

        chosen, reason = self._choose(words_of(request), leader, rival, follow_up, whole)
        if chosen and (not ranking or chosen.name != next(iter(ranking))):
            # A trigger phrase outranks any score.
            ranking.pop(chosen.name, None)
            ranking = {chosen.name: max([1.0, *ranking.values()]), **ranking}
        return Route(chosen.name if chosen else None, list(ranking.items())[:_CANDIDATES], reason)

    def _fits(self, request: str, index: int, scores: Sequence[float], by_meaning: bool) -> bool:
        """Whether a user's or plugin's specialist is on the request's subject, however close the others are."""
        if self._agents[index].built_in:
            return False
        if by_meaning:
            return scores[index] >= _FITTING_SCORE
        return self._keywords.shared(request, index) >= max(2, len(set(stems(request))) / 2)

    def _is_far_ahead(self, request: str, order: Sequence[int], scores: Sequence[float], *, by_meaning: bool) -> bool:
        first, *others = order
        best, second = scores[first], max((scores[i] for i in others), default=0)
        shared, count = self._keywords.shared(request, first), len(set(stems(request)))
        if by_meaning:
            lead = _CLEAR_LEAD_WITH_EXAMPLES if self._agents[first].examples else _CLEAR_LEAD
            return best - second >= lead and shared >= _CLEAR_STEMS
        # Three stems do only for a short request, and a long one needs more than four.
        return best >= _CLEAR_RATIO * second and shared >= max(3, min(4, 0.75 * count), 0.3 * count)

    def _choose(
        self, words: Sequence[Word], leader: Profile | None, rival: Profile | None, follow_up: bool, whole: bool
    ) -> tuple[Profile | None, str]:
        if not words:
            return None, "the request is empty"
        if leans_back(words, follow_up):
            return None, "the request leans on earlier ones"
        # A built-in's description is too general to be matched by score.
        if leader and (leader.built_in or not leader.handoff or not _suits(leader, words, hints_at_code(words))):
            leader = None
        if leader and not asks(words, "".join(stems(leader.description)[:1])):
            leader = None

        # The unread end of a huge request could change what a bare verb is asked of.
        found = [(p, agent) for p, agent in self._triggered(words) if whole or not p.is_bare]
        longest = max((p.length for p, _ in found), default=0)
        askers = {agent: p for p, agent in found if p.length == longest}
        if len(askers) > 1:
            askers = {agent: p for agent, p in askers.items() if not agent.built_in} or askers
        if len(askers) == 1:
            ((agent, trigger),) = askers.items()
            # "Look up the weather" is for a weather specialist, if there is one.
            if not (trigger.is_bare and agent.built_in and (leader or rival)):
                return agent, f'the request uses its trigger phrase "{trigger.text}"'
            if rival and not leader:
                return None, f"both {agent.name} and {rival.name} may suit it"
        elif askers and leader not in askers:
            return None, f"{' and '.join(agent.name for agent in askers)} share the trigger phrase"
        if leader:
            return leader, "its score is far ahead of the rest"
        return None, "no specialist is a clear match"

    def _triggered(self, words: Sequence[Word]) -> list[tuple[Phrase, Profile]]:
        starts = list(orders(words))

        def is_asked(trigger: Phrase, agent: Profile) -> bool:
            if agent.built_in:
                return any(trigger.opens(words, start, outward=True) for start in starts)
            # Users' phrases may be topics too, and their subagents may well work on the project's files.
            asked = any(trigger.opens(words, start, outward=False) for start in starts)
            asked = asked or any(trigger.is_object(words, start) for start in starts[-1:])
            return asked and _suits(agent, words)

        return [(trigger, agent) for trigger, agent in self._phrases if is_asked(trigger, agent)]


def _suits(agent: Profile, words: Sequence[Word], may_be_code: bool = False) -> bool:
    """Work on code is only for a subagent that works on code: "fix the weather widget" is not for a forecaster."""
    return not (may_be_code or about_code(words)) or any(
        about_code(words_of(text)) for text in (*agent.texts, *agent.triggers)
    )
