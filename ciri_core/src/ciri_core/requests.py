"""A user's request: who takes it, with what, and how the main agent answers."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .context import Context
from .errors import CiriError, LimitReached, UsageError, describe
from .extensions import Route
from .loop import unfenced
from .messages import Attachment, Message
from .prompts import read_prompt
from .subagents import Roster, Subagent

if TYPE_CHECKING:
    from .thread import Thread

_TARGET = re.compile(r'\s*@subagents:(?:"([^"]+)"|([^\s—–]+))\s*(?:[—–]|--?(?=\s|$))?\s*')  # noqa: RUF001
_MENTION = re.compile(r'(?<![\w@])@(\w+):(?:"([^"]+)"|(\S+))')
_PUNCTUATION = ".,;:!?)'`"


def main_agent(assignment: Mapping[str, Any]) -> Subagent:
    return Subagent(
        "main",
        "",
        read_prompt("main"),
        tools=["all"],
        without_tools=["browser"],
        token_budget=assignment.get("token_budget"),
        max_cost_usd=assignment.get("max_cost_usd"),
        run=_answer,
    )


def addressee(text: str, agent: str | None, roster: Roster) -> tuple[Subagent | None, str]:
    """The subagent that a request names, by flag or in its opening, and the rest of the request."""
    if match := _TARGET.match(text):
        named = match[1] or match[2]
        named = named if roster.find(named) else named.rstrip(_PUNCTUATION)
        if agent and roster.find(agent) is not roster.find(named):
            raise UsageError(f"The request names both {agent} and {named}; it can go to only one.")
        agent, text = named, text[match.end() :]
    if agent and not roster.find(agent):
        raise UsageError(roster.explain_missing(agent))
    return roster.find(agent) if agent else None, text


async def mentioned(thread: Thread, text: str) -> list[Attachment]:
    """What the request's `@KIND:VALUE` mentions attach."""
    if not (found := list(dict.fromkeys(_MENTION.findall(text)))):
        return []
    kinds = {mention.kind: mention for mention in reversed(thread.app.plugins.collect("ciri_mentions", app=thread.app))}
    attachments = []
    for kind, quoted, bare in found:
        if kind in kinds:
            # The sentence's punctuation is not part of the name, unless it is all of it, as in `@folders:.`
            value = quoted or (bare if re.fullmatch(r"[./]+", bare) else bare.rstrip(_PUNCTUATION))
            try:
                attachments.append(await kinds[kind].attach(thread, value))
            except Exception as error:
                raise UsageError(f"@{kind}:{value}: {describe(error)}") from None
    return attachments


async def route(thread: Thread, text: str, subagents: Sequence[Subagent], follow_up: bool) -> Route:
    routes: list[Route] = []
    arguments = {"thread": thread, "request": text, "subagents": subagents, "follow_up": follow_up}
    for plugin, values in thread.app.plugins._call_each("ciri_route", arguments):
        for value in values or ():
            try:
                if not isinstance(found := value if isinstance(value, Route) else await value(), Route):
                    raise CiriError(f"it returned {type(found).__name__}, not Route")
                routes.append(found)
            except (Exception, SystemExit) as error:
                thread.app.warn(f"The plugin {plugin} failed in ciri_route: {describe(error)}")

    takers = {agent.name for agent in subagents if agent.handoff and thread.app.settings.routing.handoff}
    ranking = next((found for found in routes if found.candidates), Route())
    if chosen := next((found for found in routes if found.handoff in takers), None):
        return Route(chosen.handoff, ranking.candidates, chosen.reason)
    return Route(None, ranking.candidates, "handoff is turned off" if ranking.handoff else ranking.reason)


async def _answer(context: Context) -> str:
    """The main agent's work: the specialist's turn, if the request has one, and then its own."""
    main = context._task
    request, key = main.conversation.brief, main.conversation.brief["key"]
    if not request["specialist"] or key in main.conversation.memos:
        return await main.converse()

    direct = request["direct"]
    earlier = main.thread._ledger.assigned.get((main.id, key))
    if direct and earlier and not earlier.unfinished and earlier.status != "completed":
        main.thread._record(earlier.id, "renew", {})  # The user resumes a specialist that hit a limit or failed.
    schema = request["schema"] if direct else None
    child = main.assign(key, request["specialist"], request["text"], schema=schema, in_place_of_parent=True)
    receipt = await main.wait_for(child)
    if direct and receipt.status != "completed":
        main.partial = receipt.text
        raise (LimitReached if receipt.status == "limit" else CiriError)(f"{child.agent}: {receipt.reason}")

    passes = direct or (receipt.status == "completed" and request["schema"] is None and _is_json(receipt.text))
    with main.thread._transaction():
        main.record("memo", key=key, value=child.id)
        if passes:
            main.say(Message("assistant", receipt.text))
        else:
            result = main.thread._fit(str(receipt), main.model.context_tokens)
            main.say(Message("user", read_prompt("handoff").format(agent=child.agent, result=result)))
    return receipt.text if passes else await main.converse()


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(unfenced(text)), dict | list)
    except (ValueError, RecursionError):
        return False
