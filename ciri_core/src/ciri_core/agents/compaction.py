"""Gets the next reply, first summarising the conversation if it has outgrown the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import ContextFull, LimitReached, ModelError
from ..journal.conversation import estimate_tokens
from ..text import excerpt
from ..values.events import Notice, Replied, TextStreamed
from ..values.messages import Message, to_json
from .calls import mend
from .inference import charge, complete
from .prompts import read_prompt

if TYPE_CHECKING:
    from .task import Task

_FULL = 0.8
# The share of the context that the latest messages may keep, word for word.
_KEPT = 0.2
_ATTEMPTS = 3


async def next_reply(task: Task) -> None:
    if task.max_steps is not None and task.state._steps >= task.max_steps:
        raise LimitReached(f"it used all of its {task.max_steps} steps (max_steps)")
    conversation, window = task.conversation, task.model.context_tokens
    if window and not task.model.small and conversation.tokens > _FULL * window and len(conversation.messages) > 1:
        await compact(task, window)
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            await _reply(task)
            return
        except ContextFull as error:
            if attempt == _ATTEMPTS or (attempt == 1 and len(conversation.messages) == 1):
                raise ModelError(f"the request does not fit the model's context: {error}") from None
            # The provider has just shown that the real window is smaller than this.
            await compact(task, min(conversation.tokens, window or conversation.tokens))


async def compact(task: Task, window: int, *, keep_latest: bool = True) -> None:
    conversation = task.conversation
    messages = conversation.messages
    keep = _tail_length(messages, int(window * _KEPT)) if keep_latest else 0
    older = messages[: len(messages) - keep]
    summary = await _summarise(task, older, room=max(window * 2, 2000))

    parts = [f"Earlier work was summarised to save room.\n\n<summary>\n{summary}\n</summary>"]
    parts.append(f"It is kept in full in {task.log.save(_transcript(older))}.")
    if running := [child.id for child in task.state.children if child.unfinished]:
        parts.append(f"Still running in the background: {', '.join(running)}.")
    if keep_latest and (opening := conversation.opening) and opening not in messages[len(older) :]:
        parts.append(f"The request that you are working on:\n{excerpt(opening.text, max(window // 2, 2000))}")
    task.record("compact", message=to_json(Message("user", "\n\n".join(parts))), keep=keep)
    task.thread.emit(Notice(task.id, f"Compacted the conversation of {task.agent.name}."))


async def _reply(task: Task) -> None:
    thread, conversation, window = task.thread, task.conversation, task.model.context_tokens

    def on_text(text: str) -> None:
        thread.emit(TextStreamed(task.id, text))

    message, usage = await complete(task, task.system_prompt, conversation.messages, task.shown_tools, on_text)
    message = replace(message, calls=mend(message.calls, conversation.call_ids))
    with task.log.transaction():
        task.say(message, context=usage.tokens)
        charge(task, usage, step=True)
    used = min(usage.tokens / window, 1) if window else None
    thread.emit(Replied(task.id, conversation.messages[-1].text, len(message.calls), usage, used))


def _tail_length(messages: Sequence[Message], room: int) -> int:
    """How many of the latest messages fit, without parting a call from its results."""
    keep = 0
    for count, message in enumerate(reversed(messages[1:]), start=1):
        room -= estimate_tokens(message)
        if room < 0:
            break
        if message.role != "tool":
            keep = count
    return keep


async def _summarise(task: Task, messages: Sequence[Message], room: int) -> str:
    """`room` is in characters."""
    for _ in range(_ATTEMPTS):
        request = Message("user", excerpt(_transcript(messages, each=max(room // 10, 500)), room))
        try:
            reply, usage = await complete(task, read_prompt("summary"), [request], (), lambda text: None)
        except ContextFull:
            room //= 3
            continue
        charge(task, usage, step=False)
        return reply.text.strip() or excerpt(request.text, room // 10)
    raise ModelError("the model's context is too small to summarise the conversation")


def _transcript(messages: Sequence[Message], each: int = 10**12) -> str:
    def show(message: Message) -> str:
        calls = (f"[calls {call.name} {call.arguments}]" for call in message.calls)
        return excerpt("\n".join([f"## {message.role}", message.text, *calls]), each)

    return "\n\n".join(map(show, messages))
