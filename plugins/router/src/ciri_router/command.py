"""`ciri route`."""

import asyncio
import json
import re
import signal
import sys
from collections.abc import Iterable
from functools import partial

import click

from ciri_core import (
    App,
    Approval,
    Decision,
    Event,
    Notice,
    Progressed,
    Question,
    Route,
    Thread,
    UsageError,
    User,
    printable,
)

_ADDRESS = re.compile(r'\s*@subagents:(?:"([^"]+)"|([\w.-]*\w))')


@click.command("route")
@click.argument("request")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a request.")
@click.pass_obj
def route_command(app: App, request: str, as_json: bool) -> None:
    """Show who would get a request, and why.

    With - for REQUEST, route each line of standard input. No chat model is called.
    """
    if not request.strip():
        raise UsageError("The request is empty.")
    piped = request == "-"
    requests = (line.decode("utf-8-sig", "replace") for line in sys.stdin.buffer) if piped else [request]
    user = _Asker() if not piped and sys.stdin.isatty() and sys.stderr.isatty() else None
    # asyncio replaces the default handler with one that cannot interrupt the wait for a line or an answer.
    signal.signal(signal.SIGINT, partial(signal.default_int_handler))
    asyncio.run(_route_each(app, requests, user, as_json))


async def _route_each(app: App, requests: Iterable[str], user: User | None, as_json: bool) -> None:
    async with Thread(app, listener=_report, user=user) as thread:
        roster = app.roster()
        for problem in roster.problems:
            if problem.fatal:
                app.warn(str(problem))
        for request in requests:
            if addressed := _ADDRESS.match(request):
                name = addressed[1] or addressed[2]
                if not (agent := roster.find(name)):
                    app.warn(roster.explain_missing(name))
                route = Route(agent.name, [(agent.name, 1)], "the request names it") if agent else Route()
            else:
                route = await thread.route(request, roster.subagents)
            click.echo(_as_json(route) if as_json else printable(_as_text(route)))


def _as_json(route: Route) -> str:
    candidates = [{"name": name, "score": round(score, 4)} for name, score in route.candidates[:10]]
    return json.dumps({"handoff": route.handoff, "candidates": candidates, "reason": route.reason})


def _as_text(route: Route) -> str:
    verdict = f"{route.handoff or 'The main agent'} would get this" + (f": {route.reason}." if route.reason else ".")
    return "\n".join([verdict, *(f"  {score:.2f}  {name}" for name, score in route.candidates[:10] if score > 0)])


def _report(event: Event) -> None:
    if isinstance(event, Notice):
        click.echo(f"ciri: warning: {printable(event.text)}", err=True)
    elif isinstance(event, Progressed) and event.total and sys.stderr.isatty():
        click.echo(f"\r{printable(event.label)} {event.done / event.total:.0%}", err=True, nl=event.done >= event.total)


class _Asker:
    """Routing asks one thing only: whether to download the model."""

    async def answer(self, question: Question) -> str | None:
        return "yes" if click.confirm(printable(question.text), err=True) else "no"

    async def decide(self, approval: Approval) -> Decision:
        raise UsageError("`ciri route` runs no tools.")
