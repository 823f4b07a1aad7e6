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


def actions(context: Context, name: str, scope: Scope) -> list[Action]:
    draft = locate(context, "skills", name)
    if found := list(faults(draft, scope)):
        raise ToolError("\n- ".join(["Not installed. Mend the draft, then install it again:", *found]))
    testing = Action("execute", f"pytest {name}", preview="Its tests will be run first, outside any sandbox.")
    return [*draft.actions(scope), *([testing] if python_tests(draft) else [])]


async def install(context: Context, name: str, scope: Scope) -> str:
    draft = locate(context, "skills", name)
    proof = f"Tests passed: {await _run_tests(draft)}." if python_tests(draft) else "It has no Python to test."
    place = context.app.folders.show(draft.install(context, scope))
    return f"Installed the skill {name} in {place}. {proof} It can be used from the next request on."


async def _run_tests(draft: Draft) -> int:
    """In a throwaway environment with just what the skill declares, so that it works on other machines too."""
    command = [find_uv_bin(), "run", "--quiet", "--isolated", "--no-project", "--python", sys.executable]
    for file in [*python_helpers(draft), draft.path / "requirements.txt"]:
        if file in draft.files and (file.suffix == ".txt" or re.search(rb"(?m)^# /// script", draft.files[file])):
            command += ["--with-requirements", str(file)]
    # The project's own pytest configuration and conftest.py are not the skill's.
    pytest = ["python", "-m", "pytest", "tests", "-q", "--tb=short", "-c", os.devnull, "--rootdir=.", "--confcutdir=."]
    env = draft.app.command_env() | {"PYTHONPATH": str(draft.path / "scripts"), "PYTHONDONTWRITEBYTECODE": "1"}
    # uv looks for its configuration from the folder that it starts in, which must not be a project's.
    enter = ["sh", "-c", 'cd "$0" && exec "$@"', str(draft.path)]

    with tempfile.TemporaryDirectory() as scratch:
        log, report = Path(scratch, "log"), Path(scratch, "report.xml")
        command += ["--with", "pytest", *enter, *pytest, "-p", "no:cacheprovider", f"--junit-xml={report}"]
        with log.open("wb") as output:
            async with spawn(*command, cwd=scratch, env=env, stdout=output, stderr=output) as process:
                try:
                    failure = "failed" if await asyncio.wait_for(process.wait(), _LONGEST_TESTS) else ""
                except TimeoutError:
                    failure = f"did not finish in {_LONGEST_TESTS} s"
        cases = ElementTree.parse(report).iter("testcase") if report.exists() and not failure else ()
        if passed := sum(case.find("skipped") is None for case in cases):
            return passed
        raise ToolError(
            f"Not installed: its tests {failure or 'were all skipped'}. Mend the draft, then install it again. "
            f"(Packages that a script needs go in its `# /// script` block.)\n\n"
            f"{excerpt(log.read_text(errors='replace'), 8000)}"
        )
