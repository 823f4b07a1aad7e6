"""Ranks subagents for a request, and decides whether the match is clear enough to hand it off."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ciri_core import Route

from .keywords import Keywords, stems
from .profile import Profile
from .request import LONGEST, Word, about_code, leans_back, orders, words_of
from .triggers import Phrase, phrase

if TYPE_CHECKING:
    from .embeddings import Meanings

_CANDIDATES = 10
# These come from `benchmarks/routing.py --tuning`.
_KEYWORD_WEIGHT = 0.015
_CLEAR_SCORE = 0.42
_CLEAR_LEAD = 0.13
# By keywords alone, a clear match has this many of the request's stems, this share of them, and this lead.
_CLEAR_STEMS = 3
_CLEAR_SHARE = 0.5
_CLEAR_RATIO = 1.8


class Router:
    def __init__(self, agents: Sequence[Profile]) -> None:
        self._agents = agents
        self._keywords = Keywords([agent.keywords for agent in agents])
        self._phrases = [(phrase(text), agent) for agent in agents if agent.handoff for text in agent.triggers]

    def route(self, request: str, follow_up: bool, meanings: Meanings | None) -> Route:
        whole, request = len(request) <= LONGEST, request[:LONGEST]
        scores = [_KEYWORD_WEIGHT * score for score in self._keywords.scores(request)]
        if meanings and request.strip():
            scores = [a + b for a, b in zip(scores, meanings.scores(request), strict=True)]
        order = sorted((i for i, agent in enumerate(self._agents) if agent.listed), key=lambda i: -scores[i])
        ranking = {self._agents[i].name: scores[i] for i in order[:_CANDIDATES]}

        leader = None
        if order and whole:
            best, second, *_ = *ranking.values(), 0.0
            if meanings:
                is_clear = best >= _CLEAR_SCORE and best - second >= _CLEAR_LEAD
            else:
                enough = max(_CLEAR_STEMS, _CLEAR_SHARE * len(set(stems(request))))
                is_clear = best >= _CLEAR_RATIO * second and self._keywords.shared(request, order[0]) >= enough
            leader = self._agents[order[0]] if is_clear else None

        chosen, reason = self._choose(words_of(request), leader, follow_up, whole)
        if chosen and (not ranking or chosen.name != next(iter(ranking))):
            # A trigger phrase outranks any score.
            ranking.pop(chosen.name, None)
            ranking = {chosen.name: max([1.0, *ranking.values()]), **ranking}
        return Route(chosen.name if chosen else None, list(ranking.items())[:_CANDIDATES], reason)

    def _choose(
        self, words: Sequence[Word], leader: Profile | None, follow_up: bool, whole: bool
    ) -> tuple[Profile | None, str]:
        if not words:
            return None, "the request is empty"
        if leans_back(words, follow_up):
            return None, "the request leans on earlier ones"
        # A built-in's description is too general to be matched by score.
        if leader and not (leader.handoff and not leader.built_in and _suits(leader, words)):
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
            if not (leader and leader != agent and trigger.is_bare):
                return agent, f'the request uses its trigger phrase "{trigger.text}"'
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


def _suits(agent: Profile, words: Sequence[Word]) -> bool:
    """Work on code is only for a subagent that works on code: "fix the weather widget" is not for a forecaster."""
    return not about_code(words) or any(about_code(words_of(text)) for text in (*agent.texts, *agent.triggers))
