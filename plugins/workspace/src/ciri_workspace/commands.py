"""`execute` and `execute_script`. The parser and the sandbox are imported when a command first needs them."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from ciri_core import Action, Context, ToolError, tool

from .paths import installed

if TYPE_CHECKING:
    from .actions import Plan
    from .sandbox import Confinement

_DEFAULT_TIMEOUT = 120
# Linux takes 128 KiB in one argument.
_LONGEST_COMMAND = 100_000


def _plan(context: Context, command: str, outside_sandbox: bool) -> Plan:
    from . import actions, sandbox

    if not command.strip() or re.search("[\0\ud800-\udfff]", command):
        raise ToolError("The command is empty, or holds a character that is not text.")
    if len(command.encode()) > _LONGEST_COMMAND:
        raise ToolError(f"The command is over {_LONGEST_COMMAND:,} bytes. Use write_file or execute_script.")
    plan = actions.plan(context, command, sandbox=not outside_sandbox and not sandbox.problem(context.app))
    if outside_sandbox:
        # Leaving the sandbox needs permission even if the whole line is harmless.
        mixed, preview = not plan.harmless, f"# Outside the sandbox\n{command}"
        stated = [
            replace(action, harmless=action.harmless and mixed, preview=preview) if action.preview else action
            for action in plan.actions
        ]
        return replace(plan, actions=stated, script=plan.script if mixed else command)
    return plan


def _explain_missing_sandbox(context: Context) -> None:
    from . import sandbox

    if context.mode == "workspace" and (problem := sandbox.problem(context.app)):
        context.app.warn(f"There is no sandbox, as {problem}. So commands that are not proven harmless need approval.")


def _confinement(context: Context, *, harmless: bool, sandboxed: bool) -> Confinement | None:
    from . import sandbox

    if context.approved or sandbox.problem(context.app):
        return None
    if context.mode == "full" or (context.granted and not (sandboxed and context.mode == "workspace")):
        return "rules" if any(sandbox.guarded(context, "rules")) else None
    return "read-only" if harmless or context.mode == "read-only" else "workspace"


def _seconds(timeout: float, default: float | None) -> float | None:
    if not timeout >= 0:
        raise ToolError("timeout is in seconds, and cannot be negative.")
    return timeout or default


def _command_actions(context: Context, command: str, outside_sandbox: bool, **_: object) -> list[Action]:
    plan = _plan(context, command, outside_sandbox)
    if not plan.harmless:
        _explain_missing_sandbox(context)
    return list(plan.actions)


@tool(effects={"execute"}, actions=_command_actions)
async def execute(
    context: Context, command: str, timeout: float = 0, run_in_background: bool = False, outside_sandbox: bool = False
) -> str:
    """Run a bash command in the current folder; cd does not last. timeout is in seconds (120 unless in the
    background). Set outside_sandbox only if the sandbox blocked it."""
    from .running import Run

    plan = _plan(context, command, outside_sandbox)
    sandboxed = any(action.sandboxed for action in plan.actions)
    run = Run(context, _confinement(context, harmless=plan.harmless, sandboxed=sandboxed))
    script = command if context.mode == "full" else plan.script

    async def finish(script: str, seconds: float | None) -> str:
        ending = await run.finish([installed("bash", context.workspace.root), "-c", "--", script, "bash"], seconds)
        return f"{ending}\n{run.hint}".strip()

    if run_in_background:
        # The job lasts as long as what it starts with `&`.
        work = finish(f"trap wait EXIT; {script}" if plan.detaches else script, _seconds(timeout, None))
        job = context.start_background(command, work, run.excerpt)
        note = "\nIt is sandboxed, so nothing can connect to it." if run.sandboxed else ""
        return f"task_id: {job}\nstatus: running\n\nIts output goes to {run.file}{note}"
    ending = await finish(script, _seconds(timeout, _DEFAULT_TIMEOUT))
    return run.result(ending, "[What & started ends with the command. Use run_in_background.]" if plan.detaches else "")


def _script_actions(
    context: Context, script_content: str, language: str, dependencies: list[str] | None, **_: object
) -> list[Action]:
    from . import actions, sandbox, scripts, shell

    _explain_missing_sandbox(context)
    installs = scripts.install_commands(language, dependencies or [])
    return [
        *(Action("execute", install, preview=install) for install in installs),
        Action("execute", language, sandboxed=not sandbox.problem(context.app), preview=script_content),
        *(
            actions.implied(context, replace(shell.parse(script_content), understood=False))
            if language == "bash"
            else ()
        ),
    ]


@tool(effects={"execute"}, actions=_script_actions)
async def execute_script(
    context: Context,
    script_content: str,
    language: Literal["python", "bash", "javascript"] = "python",
    dependencies: list[str] | None = None,
    timeout: float = 0,
) -> str:
    """Run a script. dependencies are PyPI or npm packages, installed for this run only."""
    from . import scripts
    from .running import Run

    seconds = _seconds(timeout, _DEFAULT_TIMEOUT)
    async with scripts.prepared(context, script_content, language, dependencies or []) as (command, variables):
        run = Run(context, _confinement(context, harmless=False, sandboxed=True))
        ending = await run.finish(command, seconds, variables=variables)
    return run.result(ending, run.hint)
