"""`ciri doctor` and `ciri completion`: getting set up."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import asdict

import click

from ciri_core import App, Check, CiriError, Finding, Thread, printable

_MARKS = {"ok": "✓", "warning": "!", "failed": "✗"}
_LONGEST_CHECK = 120


@click.command(short_help="Check the model, keys, browser, sandbox and toolkits.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")
@click.pass_obj
def doctor(app: App, as_json: bool) -> None:
    """Check the model, keys, browser, sandbox and toolkits, with the remedy for each."""
    findings = asyncio.run(_examine(app))
    if as_json:
        click.echo(json.dumps([{"name": name, **asdict(finding)} for name, finding in findings]))
    else:
        width = max(len(name) for name, _ in findings)
        for name, finding in findings:
            lines = [*finding.detail.splitlines(), *([f"→ {finding.remedy}"] if finding.remedy else [])]
            click.echo(printable(f"{_MARKS[finding.status]} {name:{width}}  " + f"\n{' ' * (width + 4)}".join(lines)))
    if any(finding.status == "failed" for _, finding in findings):
        raise SystemExit(1)


async def _examine(app: App) -> list[tuple[str, Finding]]:
    try:
        pending = app.trust.pending
    except CiriError as error:  # Every other check needs the settings.
        return [("settings", Finding("failed", str(error), "Mend that file, then run `ciri doctor` again."))]
    settings = Finding("ok", f"core {app.folders.core}, project {app.folders.project}")
    if pending:
        settings = Finding(
            "warning", f"ignored until trusted: {', '.join(pending)}", "Read them, then run `ciri trust`."
        )
    async with Thread(app) as thread:
        checks: list[Check] = app.plugins.collect("ciri_checks", app=app)
        found = await asyncio.gather(*(_run(check, thread) for check in checks))
        return [("settings", settings), *_own_findings(app), *found]


def _own_findings(app: App) -> Iterator[tuple[str, Finding]]:
    if failed := [f"{plugin.name}: {plugin.error}" for plugin in app.plugins.installed if plugin.status == "failed"]:
        yield "plugins", Finding("failed", "\n".join(failed), "Upgrade it, or run `ciri plugins uninstall NAME`.")
    else:
        yield "plugins", Finding("ok", f"{sum(plugin.status == 'loaded' for plugin in app.plugins.installed)} loaded")

    roster = app.roster()
    if broken := [str(problem) for problem in roster.problems if problem.fatal]:
        yield "subagents", Finding("failed", "\n".join(broken), "Mend them; `ciri agents check` says when they load.")
    else:
        yield "subagents", Finding("ok", f"{len(roster.subagents)} loaded")

    try:
        yield "journal", Finding("ok", f"threads in this project: {len(app.threads.ids())}")
    except CiriError as error:
        yield "journal", Finding("failed", str(error))


async def _run(check: Check, thread: Thread) -> tuple[str, Finding]:
    try:
        finding = await asyncio.wait_for(check.run(thread), _LONGEST_CHECK)
        return check.name, Finding(finding.status, thread.app.redact(finding.detail), finding.remedy)
    except TimeoutError:
        return check.name, Finding("failed", f"no answer in {_LONGEST_CHECK} s")
    except Exception as error:
        return check.name, Finding("failed", thread.app.redact(str(error) or type(error).__name__))


@click.command(short_help="Print the shell's completion script.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, subagents, threads and models.

    \b
    bash, in ~/.bashrc:  eval "$(ciri completion bash)"
    zsh, in ~/.zshrc:    eval "$(ciri completion zsh)"
    fish, once:          ciri completion fish > ~/.config/fish/completions/ciri.fish
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "ciri", "_CIRI_COMPLETE", f"{shell}_source")
