"""What an agent is told when it starts: its system prompt, and the message that opens its assignment."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..context import Context
from ..text import excerpt, one_line
from ..values.extensions import Section
from ..values.messages import Attachment, Message, attachment_from
from ..values.subagents import Subagent
from ..values.tools import Action

if TYPE_CHECKING:
    from .task import Task

_ALL_LISTED = 20
_SHORTLIST = 10
_RECENT_MESSAGES = 8


async def brief(task: Task) -> str:
    """Returns the system prompt, and adds the opening message unless the agent is resuming."""
    app, opens = task.thread.app, task.conversation.opening is None
    sections = [Section(task.agent.system_prompt)]
    # The main agent only passes on a request that names its subagent, so it needs no model.
    request = task.conversation.brief
    passes_it_on = request.get("direct") and request["key"] not in task.conversation.memos
    if not passes_it_on and not task.model.small:
        sections.append(Section(_surroundings(task)))
        sections += await _subagent_sections(task, opens)
        sections += app.plugins.collect("ciri_prompt", context=Context(task))
    if opens:
        _open(task, [section.text for section in sections if section.varies])
    return "\n\n".join(section.text.strip() for section in sections if not section.varies and section.text)


def _open(task: Task, notes: Sequence[str]) -> None:
    assignment = task.conversation.brief
    parts, attached = [assignment["text"]], assignment.get("attachments", ())
    # A specialist that takes the user's own request needs what the main agent would have had.
    if task.parent and assignment.get("in_place_of_parent"):
        attached = task.parent.conversation.attachments.values()
        parts += _recent_conversation(task.parent.conversation.messages[:-1])
    attachments = [attachment_from(item) for item in attached]
    parts += map(_show, attachments)
    if task.schema is not None:
        parts.append(f"Your final answer must be JSON alone, valid against this schema:\n{json.dumps(task.schema)}")

    images = tuple(image for attachment in attachments for image in attachment.images)
    with task.log.transaction():
        task.say(Message("user", "\n\n".join([*parts, *notes]), images), opens=True)
        if tools := [name for attachment in attachments for name in attachment.tools]:
            task.record("offer", tools=tools)


def _show(attachment: Attachment) -> str:
    return f"<attachment name={json.dumps(attachment.name, ensure_ascii=False)}>\n{attachment.text}\n</attachment>"


def _recent_conversation(messages: Sequence[Message]) -> list[str]:
    spoken = [message for message in messages if message.role != "tool" and message.text][-_RECENT_MESSAGES:]
    lines = "\n\n".join(f"{message.role}: {excerpt(message.text, 2000)}" for message in spoken)
    return [f"<earlier_conversation>\n{lines}\n</earlier_conversation>"] if lines else []


def _surroundings(task: Task) -> str:
    folders = task.thread.app.folders
    root = f" The project's root is {folders.root}." if folders.root != folders.cwd else ""
    return f"The current folder is {folders.cwd}, on {sys.platform}.{root} Today is {time.strftime('%Y-%m-%d')}."


async def _subagent_sections(task: Task, opens: bool) -> list[Section]:
    if not (tool := task.toolbox.in_scope.get("task")):
        return []
    scope, root = task.toolbox.scope, task.thread.app.folders.root
    listed = [a for a in task.catalog.roster.subagents if a.listed and scope.covers(tool, Action("read", a.name), root)]
    if len(listed) <= _ALL_LISTED:
        return [Section(_listing("Subagents:", listed))]

    others = {agent.name: agent for agent in listed if agent.source != "built-in"}
    heading = f"Subagents ({len(others)} more exist; `find_subagents` searches them):"
    sections = [Section(_listing(heading, (agent for agent in listed if agent.name not in others)))]
    if opens:
        route = await task.thread.route(task.conversation.brief["text"], list(others.values()))
        best = [others[name] for name, _ in route.candidates if name in others] or list(others.values())
        sections.append(
            Section(_listing("Other subagents that may suit this request:", best[:_SHORTLIST]), varies=True)
        )
    return sections


def _listing(heading: str, agents: Iterable[Subagent]) -> str:
    return "\n".join([heading, *(f"- {agent.name}: {one_line(agent.description, 300)}" for agent in agents)])
