"""The tools with which an agent hands out work and keeps track of it."""

from __future__ import annotations

import asyncio
from typing import Annotated, Any

from pydantic import Field

from ..context import Context
from ..errors import ToolError
from ..journal.ledger import TaskRecord
from ..values.tools import Action, tool

_LONGEST_WAIT = 600


def _naming_the_subagent(context: Context, subagent_type: str, **_: Any) -> list[Action]:
    agent = context._task.catalog.roster.find(subagent_type)
    return [Action("read", agent.name if agent else subagent_type)]


@tool(effects=(), family="delegation", actions=_naming_the_subagent)
async def task(
    context: Context,
    subagent_type: str,
    description: Annotated[str, Field(description="The whole job. The subagent sees nothing else.", min_length=1)],
    name: Annotated[str, Field(description="A short title.")] = "",
    run_in_background: bool = False,
) -> str:
    """Give a job to a subagent. Calls in one reply run side by side. Returns the runtime's receipt of what
    was really done, then the answer. In the background it returns at once, and you are told when it ends."""
    parent = context._task
    child = parent.assign(context._call_id, subagent_type, description, name=name, background=run_in_background)
    if not run_in_background:
        return await parent.result_of(child)
    await asyncio.sleep(0)  # Lets it take a free slot, so that its status is true.
    # Even if it has ended by now, its result comes once, as mail.
    status = "queued" if child.status == "queued" else "running"
    return f"task_id: {child.id}\nstatus: {status}\n\nYou will be told when it ends. Do not poll."


@tool(effects=(), family="delegation")
async def check_background(context: Context, task_id: str = "", wait_seconds: Annotated[float, Field(ge=0)] = 0) -> str:
    """Get the status and result of a task, or the output of a background command, waiting up to
    wait_seconds for it to end. Without task_id, list them all."""
    caller, jobs = context._task, context._task.tree.jobs
    if not task_id:
        return _overview(context)
    job = jobs.find(task_id, caller)
    running = job._runner if job else caller.tree.runner_of(_descendant(context, task_id))
    if running and wait_seconds:
        async with caller.seat.waiting():
            await asyncio.wait([running], timeout=min(wait_seconds, _LONGEST_WAIT))
    return str(job) if job else _collect(context, _descendant(context, task_id))


@tool(effects=(), family="delegation")
async def message_task(context: Context, task_id: str, message: Annotated[str, Field(min_length=1)]) -> str:
    """Steer a running task, or continue a finished one, which remembers its work, and get its new result."""
    caller, target = context._task, _descendant(context, task_id)
    continued = (caller.id, context._call_id) in caller.log.ledger.assigned
    if not continued and caller.tree.accepts_mail(target):
        text = f"Message from the agent that gave you this work:\n{message}"
        caller.tree.post(target, text, key=f"{caller.id}:{context._call_id}")
        return f"task_id: {target.id}\nstatus: {target.status}\n\nIt reads the message before its next step."
    if target.parent is not caller.state:
        raise ToolError(f"{task_id} has ended, and only the agent that started it can continue it.")
    if not continued and (ending := caller.tree.runner_of(target)):
        await asyncio.wait([ending])
    return await caller.result_of(caller.assign(context._call_id, target.agent, message, again=target))


@tool(effects=(), family="delegation")
async def stop_task(context: Context, task_id: str) -> str:
    """Stop a task with its descendants, or a background command, and get what it had."""
    if job := context._task.tree.jobs.find(task_id, context._task):
        await job._stop()
        return str(job)
    target = _descendant(context, task_id)
    await context._task.tree.stop(target, f"stopped by {context.agent.name}")
    return _collect(context, target)


DELEGATION_TOOLS = (task, check_background, message_task, stop_task)


def _descendant(context: Context, task_id: str) -> TaskRecord:
    target = context._task.log.ledger.tasks.get(task_id)
    if not target or not target.parent or context._task.state not in target.parent._lineage():
        raise ToolError(f"You have no task or running command {task_id!r}.\n{_overview(context)}")
    return target


def _collect(context: Context, target: TaskRecord) -> str:
    """The task's receipt. If its notice is still unread, this takes its place."""
    context._task.leave_for_resume(target)
    if not target.unfinished:
        inbox = context._task.state._inbox
        context._delivers = [key for key, mail in inbox.items() if mail.get("sender") == target.id][-1:]
    return str(context._task.tree.receipt(target))


def _overview(context: Context) -> str:
    lines = [f"{child.id} ({child.agent}: {child.name}) {child.status}" for child in context._task.state.children]
    lines += [f"{job.id} ({job.title}) {job.status}" for job in context._task.tree.jobs.visible_to(context._task)]
    return "\n".join(lines[-100:]) or "There are no tasks or background commands."
