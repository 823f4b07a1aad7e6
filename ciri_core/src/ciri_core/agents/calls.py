"""A tool call's path: validate, permit, journal, run, journal."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..context import Context
from ..errors import BudgetSpent, ToolError, Unavailable, describe
from ..permissions.approvals import Call, permit
from ..schemas import parse_json
from ..text import excerpt
from ..values.events import ToolEnded, ToolStarted
from ..values.messages import Message, ToolCall
from ..values.tools import Action, ToolResult

if TYPE_CHECKING:
    from .task import Task

# Providers reject a history with arguments that are not JSON, so what was wrong is kept under this key.
_BROKEN = "_invalid_json"
# In a large fan-out, the first children's model calls are under way while the rest start.
_STARTED_AT_ONCE = 8
_PARTIAL = "This call was interrupted while it ran, and was not run again. Its effects may be partial: check them."


def mend(calls: Sequence[ToolCall], used_ids: Collection[str]) -> tuple[ToolCall, ...]:
    """A reply's calls in a form that any provider takes back: unique ids, legal names and JSON objects."""
    mended: dict[str, ToolCall] = {}
    for call in calls:
        call_id, number = call.id, len(used_ids) + len(mended)
        while not call_id or call_id in used_ids or call_id in mended:
            call_id, number = f"call{number:05}", number + 1
        arguments = call.arguments.strip() or "{}"
        try:
            if not isinstance(parse_json(arguments), dict):
                raise ValueError("it must be an object")
        except ValueError as error:
            arguments = json.dumps({_BROKEN: f"{error}: {excerpt(arguments, 500)}"})
        name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"
        mended[call_id] = replace(call, id=call_id, name=name, arguments=arguments)
    return tuple(mended.values())


async def run_calls(task: Task, calls: Sequence[ToolCall]) -> list[Message]:
    """Runs them side by side. Whatever goes wrong with one becomes its result."""
    with task.seat.calling(len(calls)):
        if len(calls) == 1:
            results = [await _answer(task, calls[0])]
        else:
            answers = []
            async with asyncio.TaskGroup() as group:
                for call in calls:
                    answers.append(group.create_task(_answer(task, call)))
                    if len(answers) % _STARTED_AT_ONCE == 0:
                        await asyncio.sleep(0)
            results = [answer.result() for answer in answers]
    if None in results:
        task.tree.raise_if_halted()
    return [result for result in results if result]


def abandon_calls(task: Task) -> None:
    """Answers the calls of earlier work that will not be resumed, since providers reject unanswered ones."""
    for call in task.conversation.unanswered:
        if child := task.log.ledger.assigned.get((task.id, call.id)):
            result = ToolResult(str(task.tree.receipt(child)))
        else:
            started = call.id in task.conversation.started
            result = ToolResult(_PARTIAL if started else "This call was interrupted before it ran.", failed=True)
        _record_result(Context(task), call, result)


async def _answer(task: Task, call: ToolCall) -> Message | None:
    """None if the request was halted, which leaves it for a resume to finish."""
    context = Context(task, task.toolbox.in_scope.get(call.name), call.id)
    try:
        result = await _run(context, call)
    except (BudgetSpent, Unavailable) as halt:
        task.tree.halt_with(halt)
        task.seat.call_ended()
        return None
    except (Exception, SystemExit) as error:
        result = ToolResult(describe(error), failed=True)
    except asyncio.CancelledError:
        if task.outcome or ((current := asyncio.current_task()) and current.cancelling()):
            raise
        result = ToolResult("The tool was cancelled from within.", failed=True)
    task.seat.call_ended()
    return _record_result(context, call, result)


async def _run(context: Context, call: ToolCall) -> ToolResult:
    task, tool = context._task, context._tool
    repeatable = tool is not None and set(tool.effects) <= {"read"}
    if call.id in task.conversation.started and not repeatable:
        _abandon_children(task, call)
        raise ToolError(_PARTIAL)
    if not tool:
        if call.name in task.catalog.tools:
            task.record("refused", what=call.name)
        names = ", ".join(tool.name for tool in task.shown_tools) or "none"
        raise ToolError(f"Unknown tool {call.name!r}: it is not available to you. Your tools are: {names}.")
    given = json.loads(call.arguments)
    if _BROKEN in given and task.conversation.messages[-1].cut:
        raise ToolError("Your reply reached the output limit inside this call, so nothing ran. Do it in smaller parts.")
    if _BROKEN in given:
        raise ToolError(f"The arguments are not valid JSON, so nothing ran: {given[_BROKEN]}")

    permitted = await permit(await Call.written(context, tool, given))
    if task.outcome:  # It was stopped, and the cancellation has not yet reached this call.
        raise asyncio.CancelledError
    commands = [a for a in permitted.actions if a.effect == "execute" and a.target and not a.implied]
    with task.log.transaction(urgent=not repeatable):
        task.record("started", call=call.id)
        if text := "; ".join(dict.fromkeys(map(_as_written, commands))):
            task.record(
                "command",
                text=excerpt(text, 300),
                harmless=all(a.harmless for a in permitted.actions if not a.implied),
            )
    task.thread.emit(ToolStarted(task.id, call.id, tool.name, permitted.given))

    output = await tool.run(context, **permitted.arguments)
    if not isinstance(output, str | ToolResult):
        raise TypeError(f"the tool returned {type(output).__name__}, not text or a ToolResult")
    result = ToolResult(output) if isinstance(output, str) else output
    if permitted.given is not given:
        edited = excerpt(json.dumps(permitted.given), 4000)
        result = replace(result, text=f"The user edited this call. It ran with {edited}\n\n{result.text}")
    return result


def _abandon_children(task: Task, call: ToolCall) -> None:
    """Those that the call gave work to through `Context.delegate`. Nothing will wait for them again."""
    for (parent, key), child in task.log.ledger.assigned.items():
        if parent == task.id and key.startswith(f"{call.id}:"):
            task.tree.abandon(child, "interrupted")


def _as_written(command: Action) -> str:
    """The whole line that it is a part of, if the tool shows that."""
    preview = command.preview
    return preview if isinstance(preview, str) and command.target in preview else command.target


def _record_result(context: Context, call: ToolCall, result: ToolResult) -> Message:
    task = context._task
    text = task.log.fit(result.text or "(no output)", task.model.context_tokens)
    message = Message("tool", f"Error: {text}" if result.failed else text, result.images, (), call.id, result.failed)
    with task.log.transaction():
        task.say(message)
        if context._delivers:
            task.record("read", keys=context._delivers)
    task.thread.emit(ToolEnded(task.id, call.id, call.name, text, result.failed))
    return message
