"""`ciri threads` and `ciri trust`."""

import asyncio
import json
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import click

from ciri_core import App, TaskRecord, UsageError

from .. import reports
from ..completing import thread_ids


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")
@click.pass_context
def threads(context: click.Context, as_json: bool) -> None:
    """This project's conversations."""
    if not context.invoked_subcommand:
        context.forward(list_threads)


@threads.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")
@click.pass_obj
def list_threads(app: App, as_json: bool) -> None:
    """List them, the latest first."""
    ids = app.threads.ids()
    click.echo(json.dumps([_summary(app, thread) for thread in ids]) if as_json else reports.thread_list(app, ids))


@threads.command()
@click.argument("thread", required=False, shell_complete=thread_ids)
@click.argument("task", required=False)
@click.option("--task", "task_option", metavar="TASK", help="The same as the TASK argument.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_obj
def show(app: App, thread: str | None, task: str | None, task_option: str | None, as_json: bool) -> None:
    """Draw a thread's delegation tree, or open one TASK's conversation, such as t3 or main.

    THREAD is the start of an id. By default it is the latest.
    """
    record = app.threads.read(app.threads.find(thread))
    if task := task or task_option:
        if task not in {each.id for each in record.main.walk()}:
            raise UsageError(f"Thread {record.id} has no task {task!r}.")
        messages = app.threads.messages(record.id, task)
        click.echo(json.dumps({"messages": [*map(asdict, messages)]}) if as_json else reports.conversation(messages))
    elif as_json:
        click.echo(json.dumps({**_summary(app, record.id), "tasks": [_task(each) for each in record.main.walk()]}))
    else:
        for request in record.requests:
            undone = " (rewound)" if request.rewound else " (undone)" if request.undone else ""
            click.echo(f"> {reports.line(request.text or request.specialist or '', 100)} · {request.status}{undone}")
        click.echo(f"\n{reports.tree(record.main)}")
        click.echo(f"\n`ciri threads show {record.id} TASK` opens one task's conversation.", err=True)


@threads.command()
@click.argument("ids", metavar="THREAD...", nargs=-1, required=True, shell_complete=thread_ids)
@click.pass_obj
def delete(app: App, ids: tuple[str, ...]) -> None:
    """Delete threads, with their saved results, their lines in the REPL's history, and what undo kept of them."""
    from ..deleting import delete_thread

    if not all(ids):
        raise UsageError("A thread's id cannot be empty.")
    for thread in dict.fromkeys(map(app.threads.find, ids)):
        asyncio.run(delete_thread(app, thread))
        click.echo(f"Deleted thread {thread}.")


@click.command(short_help="Trust this project's toolkits, keys and looser settings.")
@click.option("--revoke", is_flag=True, help='Withdraw trust, and the rules that "always" kept for this project.')
@click.pass_obj
def trust(app: App, revoke: bool) -> None:
    """Trust this project's toolkits, keys and looser settings, as they are now."""
    root = reports.line(str(app.folders.root), 1000)
    if revoke:
        app.trust.revoke()
        click.echo(f"{root} is no longer trusted.")
    elif pending := {part.name: part.describe() for part in app.trust.untrusted}:
        app.trust.grant()
        click.echo(f"{reports.pending_trust(pending)}\n\nThese are now trusted in {root}, until they change.")
    else:
        click.echo(f"Nothing in {root} is waiting for trust.")


def _summary(app: App, thread: str) -> dict[str, Any]:
    record = app.threads.read(thread)
    return {
        "id": record.id,
        "title": record.requests[0].text[:200],
        "status": record.main.status,
        "updated": datetime.fromtimestamp(record.requests[-1].ended, UTC).isoformat(timespec="seconds"),
        "requests": len(record.requests),
        "usage": asdict(record.main.usage),
    }


def _task(task: TaskRecord) -> dict[str, Any]:
    plain = {name: getattr(task, name) for name in ("id", "agent", "name", "status", "reason", "seconds")}
    return {**plain, "parent": task.parent and task.parent.id, "usage": asdict(task.usage)}
