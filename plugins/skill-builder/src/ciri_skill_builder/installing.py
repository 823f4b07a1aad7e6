"""Checks a skill's draft, runs its tests, and installs it."""

import asyncio
import os
import re
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from uv import find_uv_bin

from ciri_core import Action, Context, ToolError, excerpt, spawn
from ciri_harness.drafts import Draft, Scope, locate

from .checks import faults, python_helpers, python_tests

_LONGEST_TESTS = 300
_SCRIPT_BLOCK = re.compile(rb"^# /// script", re.MULTILINE)


def actions(context: Context, name: str, scope: Scope) -> list[Action]:
    draft = locate(context, "skills", name)
    if found := list(faults(draft, scope)):
        raise ToolError("\n- ".join(["Not installed. Mend the draft, then install it again:", *found]))
    needed = draft.actions(scope)
    if python_tests(draft):
        needed.append(Action("execute", f"pytest {name}", preview="Its tests will be run first, outside any sandbox."))
    return needed


async def install(context: Context, name: str, scope: Scope) -> str:
    draft = locate(context, "skills", name)
    proof = "It has no Python to test."
    if python_tests(draft):
        passed = await _run_tests(draft)
        proof = f"Tests passed: {passed}."
    place = context.app.folders.show(draft.install(context, scope))
    return f"Installed the skill {name} in {place}. {proof} It can be used from the next request on."


async def _run_tests(draft: Draft) -> int:
    """How many passed. Raises `ToolError` unless some did and none failed."""
    env = draft.app.command_env() | {"PYTHONPATH": str(draft.path / "scripts"), "PYTHONDONTWRITEBYTECODE": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        log, report = Path(scratch, "log"), Path(scratch, "report.xml")
        command = _test_command(draft, report)
        with log.open("wb") as output:
            async with spawn(*command, cwd=scratch, env=env, stdout=output, stderr=output) as process:
                try:
                    exit_code = await asyncio.wait_for(process.wait(), _LONGEST_TESTS)
                except TimeoutError:
                    raise _refusal(f"did not finish in {_LONGEST_TESTS} s", log) from None
        if not report.exists():
            raise _refusal("could not be started", log)
        if exit_code:
            raise _refusal("failed", log)
        passed = [case for case in ElementTree.parse(report).iter("testcase") if case.find("skipped") is None]
        if not passed:
            raise _refusal("were all skipped", log)
        return len(passed)


def _test_command(draft: Draft, report: Path) -> list[str]:
    """pytest in a throwaway environment with just what the skill declares, so that it works on other machines too."""
    uv = [find_uv_bin(), "run", "--quiet", "--isolated", "--no-project", "--python", sys.executable, "--with", "pytest"]
    for file in _files_with_requirements(draft):
        uv += ["--with-requirements", str(file)]
    # uv looks for its configuration from the folder that it starts in, which must not be a project's.
    enter_draft = ["sh", "-c", 'cd "$0" && exec "$@"', str(draft.path)]
    pytest = ["python", "-m", "pytest", "tests", "-q", "--tb=short", "-p", "no:cacheprovider", f"--junit-xml={report}"]
    without_projects_config = ["-c", os.devnull, "--rootdir=.", "--confcutdir=."]
    return uv + enter_draft + pytest + without_projects_config


def _files_with_requirements(draft: Draft) -> list[Path]:
    files = [helper for helper in python_helpers(draft) if _SCRIPT_BLOCK.search(draft.files[helper])]
    if draft.path / "requirements.txt" in draft.files:
        files.append(draft.path / "requirements.txt")
    return files


def _refusal(outcome: str, log: Path) -> ToolError:
    output = log.read_text(encoding="utf-8", errors="replace")
    message = f"Not installed: its tests {outcome}. Mend the draft, then install it again."
    if "ModuleNotFoundError" in output:
        message += " Tests get only the packages that a script declares in its `# /// script` block."
    return ToolError(f"{message}\n\n{excerpt(output, 8000)}")
