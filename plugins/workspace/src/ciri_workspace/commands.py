"""`execute`."""

import asyncio

from ciri_core import Action, Context, spawn, tool


def _runs(context: Context, command: str, **_: object) -> list[Action]:
    return [Action("execute", command, preview=command)]


@tool(effects={"execute"}, actions=_runs)
async def execute(context: Context, command: str, timeout: float = 120) -> str:
    """Run a bash command."""
    streams = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    async with (
        asyncio.timeout(timeout),
        spawn("bash", "-c", command, env=context.app.command_env(), **streams) as process,
    ):
        output, _ = await process.communicate()
    return output.decode(errors="replace") + (f"\n[exit code {process.returncode}]" if process.returncode else "")
