"""Runs a draft: builds it, connects, and watches its tests for calls of its tools."""

import asyncio
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ciri_core import App, CiriError, Context, ToolError, excerpt
from ciri_mcp import builds
from ciri_mcp.definitions import Folder, Toolkit
from ciri_mcp.listings import Listing
from ciri_mcp.servers import open_connection
from ciri_mcp.variables import build_env, server_env

_WITNESSES = Path(__file__).with_name("witnesses")
_TEST_SECONDS = 300
_STEPS = 3
# In pytest's and Node's tracebacks, these would crowd out what the builder can mend.
_LIBRARY_FRAME = re.compile(
    r"^(?:(?:/|\.venv/|\.ciri-).*: in .*\n(?:    .*\n)*| +at .*(?:node:|node_modules/).*\n)", re.M
)


@dataclass(frozen=True)
class Proof:
    listing: Listing
    #: The tools that answered a test without an error.
    called: set[str]


async def prove(context: Context, name: str, folder: Folder) -> Proof:
    """Raises `ToolError` with what to mend. The build that passes is the one that the installed toolkit runs."""
    app, label = context.app, f"Building and testing {name}"
    fresh = not builds.is_built(app, folder)
    try:
        context.progress(label, 0, _STEPS)
        await _build(app, folder)
        context.progress(label, 1, _STEPS)
        listing = await _list_tools(context, name, folder)
        context.progress(label, 2, _STEPS)
        if not (called := await _test(app, folder) & set(listing.tools)):
            raise ToolError(
                f"The tests pass, but none got an answer from a tool ({', '.join(listing.tools)}). Call one through "
                "an MCP client, as the template's tests do, and check its result. A call that ends in an error "
                "does not count, nor does calling the tool's function directly."
            )
        return Proof(listing, called)
    except ToolError as error:
        if fresh:
            await asyncio.to_thread(builds.remove_build, builds.build_folder(app, folder))
        # The build is a copy, so its paths are the draft's.
        cause = str(error).replace(f"{builds.build_folder(app, folder)}/", "")
        raise ToolError(
            f"Not installed; mend the draft and install it again. {excerpt(app.redact(cause), 8000)}"
        ) from None
    finally:
        context.progress(label, _STEPS, _STEPS)


async def _build(app: App, folder: Folder) -> None:
    try:
        await builds.build(app, folder)
    except CiriError as error:
        raise ToolError(f"It does not build: {error}") from None


async def _list_tools(context: Context, name: str, folder: Folder) -> Listing:
    try:
        async with open_connection(context.thread, Toolkit(name, "project", folder.path, folder)) as connection:
            listing = connection.listing
    except CiriError as error:
        raise ToolError(f"`{folder.main}` must serve MCP on standard input and output, but {error}") from None
    if listing.dropped:
        raise ToolError(" ".join(f"The tool {tool} is unusable: {why}." for tool, why in listing.dropped.items()))
    if not listing.tools:
        raise ToolError("The server starts, but offers no tools. Register them before it begins to serve.")
    return listing


async def _test(app: App, folder: Folder) -> set[str]:
    """The names of the tools that a witness, loaded into the tests' processes, saw answer."""
    home = builds.build_folder(app, folder)
    # Inside the build, so that the witness imports the same SDK as the tests.
    with tempfile.TemporaryDirectory(dir=home, prefix=".ciri-") as scratch:
        shutil.copytree(_WITNESSES, scratch, dirs_exist_ok=True)
        record = Path(scratch, "calls")
        record.touch()
        env = server_env(app, {**folder.env, "CIRI_TOOL_CALLS": str(record), "CI": "true"})
        if folder.language == "python":
            python = str(home / ".venv/bin/python")
            await _run(
                "Installing pytest", [builds.uv(), "pip", "install", "-qp", python, "pytest"], home, build_env(app)
            )
            env["PYTHONPATH"] = os.pathsep.join([str(home / "src"), str(home), scratch])
            env["PATH"] = os.pathsep.join([str(home / ".venv/bin"), env.get("PATH", os.defpath)])
            # pytest shortens the values that it shows, and part of a secret would not be hidden.
            options = ["-q", "--tb=short", "-o", "verbosity_assertions=2", "-p", "ciri_witness"]
            await _run("`pytest`", [python, "-m", "pytest", *options], home, env)
        else:
            env["NODE_OPTIONS"] = f"{env.get('NODE_OPTIONS', '')} --import={Path(scratch, 'witness.mjs').as_uri()}"
            await _run("`npm test`", ["npm", "test"], home, env)
        return set(record.read_text(encoding="utf-8").splitlines())


async def _run(what: str, words: list[str], home: Path, env: dict[str, str]) -> None:
    succeeded, output = await builds.run(words, home, env, _TEST_SECONDS)
    if not succeeded:
        raise ToolError(f"{what} failed:\n{_LIBRARY_FRAME.sub('', output)}")
