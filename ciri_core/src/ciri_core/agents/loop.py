"""The agent loop. Each turn does what the conversation calls for, so resuming is the ordinary path."""

from __future__ import annotations

import json
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import CiriError, LimitReached
from ..schemas import parse_json, violations
from ..values.messages import Message, ToolCall
from .calls import run_calls
from .compaction import next_reply

if TYPE_CHECKING:
    from .task import Task

_MOST_REPEATS = 5
_MOST_FAILED_STEPS = 20
_MOST_STALE_STEPS = 20
_SCHEMA_RETRIES = 2


async def converse(task: Task) -> str:
    """Returns the agent's answer. Raises `LimitReached` or another `CiriError` if it has none."""
    conversation, patience = task.conversation, _Patience()
    while True:
        last = conversation.messages[-1]
        if calls := conversation.unanswered:
            began = time.monotonic()
            results = await run_calls(task, calls)
            patience.note(calls, results)
            if not _waits(task, calls, time.monotonic() - began):
                patience.note_repeats(calls, results)
        elif last.role == "assistant" and not await task.expects_mail():
            if not (complaint := patience.complaint(last, task.schema)):
                return unfenced(last.text) if task.schema is not None else last.text
            task.say(Message("user", complaint))
        task.read_mail()
        await next_reply(task)
        patience.replied = True


def _waits(task: Task, calls: Sequence[ToolCall], seconds: float) -> bool:
    """Whether the step looked in on background work, or said that it would wait and did."""
    if any(call.name == "check_background" for call in calls):
        return bool(task.children) or any(job.status == "running" for job in task.tree.jobs.visible_to(task))
    return seconds > 0.05 and any(re.search("sleep|wait|watch", call.name + call.arguments) for call in calls)


class _Patience:
    """Gives an agent a bounded number of chances to get out of a rut."""

    def __init__(self) -> None:
        self.replied = False
        self._failures: Counter[tuple[str, str]] = Counter()
        self._failed_steps = self._stale_steps = self._silences = self._misfits = 0
        self._seen: set[int] = set()

    def note_repeats(self, calls: Sequence[ToolCall], results: Sequence[Message]) -> None:
        """A step is stale if it only got results that the same calls got before, so a cycle of calls counts too."""
        pairs = {hash((c.name, c.arguments, r.text, r.images)) for c, r in zip(calls, results, strict=True)}
        self._stale_steps = self._stale_steps + 1 if pairs <= self._seen else 0
        self._seen |= pairs
        if self._stale_steps >= _MOST_STALE_STEPS:
            raise LimitReached(f"it repeated {calls[0].name} with the same result for {self._stale_steps} steps")

    def note(self, calls: Sequence[ToolCall], results: Sequence[Message]) -> None:
        if not all(result.failed for result in results):
            self._failures.clear()
            self._failed_steps = 0
            return
        self._failures.update({(call.name, call.arguments) for call in calls})
        self._failed_steps += 1
        (name, _), repeats = self._failures.most_common(1)[0]
        if repeats >= _MOST_REPEATS:
            raise LimitReached(f"it repeated one failing {name} call {repeats} times")
        if self._failed_steps >= _MOST_FAILED_STEPS:
            raise LimitReached(f"every tool call failed for {self._failed_steps} steps in a row")

    def complaint(self, reply: Message, schema: Mapping[str, Any] | None) -> str:
        """What to tell the model if this reply is not an answer."""
        if reply.cut:
            if self.replied:
                raise LimitReached("the answer was cut off at the model's output limit")
            return "Your reply was cut off at the output limit. Give the whole answer again, more briefly."
        if not reply.text.strip():
            self._silences += 1
            if self._silences > 1:
                raise CiriError("the model ended twice without an answer")
            return "Your reply was empty. Give your final answer now: what you found or did, and what is left."
        if schema is not None and (problem := _misfit(reply.text, schema)):
            self._misfits += 1
            if self._misfits > _SCHEMA_RETRIES:
                raise CiriError(f"the answer does not fit the schema: {problem}")
            return f"Your answer does not fit the schema: {problem}\nReply with JSON alone, for {json.dumps(schema)}"
        return ""


def unfenced(text: str) -> str:
    """Models like to wrap JSON in a Markdown code block."""
    fenced = re.fullmatch(r"```\w*\n(.*)```", text.strip(), re.DOTALL)
    return (fenced[1] if fenced else text).strip()


def _misfit(text: str, schema: Mapping[str, Any]) -> str:
    try:
        return violations(parse_json(unfenced(text)), schema)
    except ValueError as error:
        return f"it is not JSON ({error})"
