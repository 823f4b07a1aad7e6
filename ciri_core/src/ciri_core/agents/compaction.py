"""Gets the next reply, first summarising the conversation if it has outgrown the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import ContextFull, ModelError
from ..journal.conversation import estimate_tokens
from ..text import excerpt
from ..values.events import Notice, Replied, TextStreamed
from ..values.messages import Message, to_json
from ..values.models import Usage
from .budget import Call
from .calls import mend
from .inference import complete, estimate_prompt, prompt_for
from .summaries import summarise, transcript

if TYPE_CHECKING:
    from .task import Task

_FULL = 0.8
# The share of the context that the latest messages may keep, word for word: at first, and if that is still too much.
_KEPT = (0.2, 0.1, 0)


async def next_reply(task: Task) -> None:
    conversation, window = task.conversation, task.window
    if window and not task.model.small and conversation.tokens > _FULL * window and len(conversation.messages) > 1:
        await compact(task, window, _KEPT[0])
    for kept in (*_KEPT, None):
        try:
            await _reply(task)
            return
        except ContextFull as error:
            task.window = window = error.context_tokens or window
            if kept is None or (len(conversation.messages) == 1 and conversation.messages[0] is conversation.opening):
                raise ModelError(f"the request does not fit the model's context: {error}") from None
            # The provider has just shown that the real window is smaller than this.
            await compact(task, min(conversation.tokens, window or conversation.tokens), kept)


async def compact(task: Task, window: int, kept: float | None) -> None:
    """`kept` is the share of the window for the latest messages. With None, the request is over and goes too."""
    conversation = task.conversation
    messages, opening = conversation.messages, None if kept is None else conversation.opening
    keep = _tail_length(messages, int(window * (kept or 0)))
    older = messages[: len(messages) - keep]
    summary = await summarise(task, older, window)

    parts = [f"Earlier work was summarised to save room.\n\n<summary>\n{summary}\n</summary>"]
    parts.append(f"It is kept in full in {task.log.save(transcript(older))}.")
    if running := [child.id for child in task.state.children if child.unfinished]:
        parts.append(f"Still running in the background: {', '.join(running)}.")
    if opening and opening not in messages[len(older) :]:
        parts.append(f"The request that you are working on:\n{excerpt(opening.text, max(window // 2, 2000))}")
    task.record("compact", message=to_json(Message("user", "\n\n".join(parts))), keep=keep)
    task.thread.emit(Notice(task.id, f"Compacted the conversation of {task.agent.name}."))


async def _reply(task: Task) -> None:
    thread, conversation = task.thread, task.conversation

    def keep(message: Message, usage: Usage) -> None:
        task.say(replace(message, calls=mend(message.calls, conversation.call_ids)), context=usage.tokens)

    prompt = prompt_for(task, task.system_prompt, conversation.messages, task.shown_tools)
    prompt = replace(prompt, on_text=lambda text: thread.emit(TextStreamed(task.id, text)))
    size = conversation.tokens if conversation.counted else estimate_prompt(prompt)
    call = Call(task.model, size, (task.agent.name, conversation.counted), is_step=True)
    message, usage = await complete(task, prompt, call, keep)
    used = min(usage.tokens / task.window, 1) if task.window else None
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
