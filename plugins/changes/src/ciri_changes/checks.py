"""Runs an agent's checks when it says that it is done."""

from ciri_core import CiriError, Context, Entry, Noted, Refusal, excerpt, one_line

_SENT_BACK_AT_MOST = 3
_SECONDS = 1800


class CheckFailed(Entry, kind="changes.check_failed"):
    job: str


async def review(context: Context) -> str | None:
    """What to tell the agent if a check fails. Raises once it has had its chances."""
    job = context.assignment
    if job.direct or job.program:  # The subagents that do its work have the check.
        return None
    # The request's own check came from the user, and all others from a file or a model.
    users = job.check if not job.parent or job.in_place_of_parent or job.from_user else None
    for command in dict.fromkeys(filter(None, [context.agent.check, job.check])):
        try:
            result = await context.call("execute", {"command": command, "timeout": _SECONDS}, approved=command == users)
        except Refusal as refusal:
            _report(context, command, "not run")
            raise CiriError(f"its check could not run: {refusal.reason}") from None
        if result.exit_code == 0 and not result.failed:
            _report(context, command, "passed")
            continue
        _report(context, command, "failed")
        if (failures := _count_failure(context)) > _SENT_BACK_AT_MOST:
            context.keep_partial(f"The check's last output:\n{excerpt(result.text, 4000)}")
            raise CiriError(f"its check failed {failures} times: {one_line(command, 200)}")
        return f"You are not done: the check `{command}` failed. Mend the cause, not the check.\n\n{result.text}"
    return None


def _count_failure(context: Context) -> int:
    """Kept in the journal, so that a crash gives no new chances. A task that was given up on gets them afresh."""
    mine = context.thread.entries(CheckFailed, task_id=context.task_id)
    earlier = sum(each.entry.job == context.assignment.key for each in mine)
    context.thread.record(CheckFailed(context.assignment.key), context.task_id)
    return earlier % (_SENT_BACK_AT_MOST + 1) + 1


def _report(context: Context, command: str, outcome: str) -> None:
    whose = f"{context.task_id}: " if context.task.parent else ""
    text = f"{outcome} ({whose}{one_line(command, 100)})"
    for_user = outcome != "passed" or not context.task.head.standalone  # A batch's counts say how many passed.
    context.thread.record(Noted("check", text, f"{context.task_id} {command}", for_user), context.task_id)
