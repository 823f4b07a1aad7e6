"""Confines commands with bubblewrap."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cache
from pathlib import Path

from ciri_core import App, Context

from .confinement import Confinement
from .mounts import Mounts, mask_private, mask_rules, show_only_project
from .paths import installed, repository_of, system_program

# Root keeps its capabilities unless they are dropped, and could then undo the mounts.
_ALWAYS = ("--die-with-parent", "--cap-drop", "ALL")


def problem(app: App) -> str | None:
    """Why there is no sandbox, if there is none."""
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux"
    program = system_program("bwrap", app)
    return _failure(program) if program else "bubblewrap (bwrap) is not installed"


@cache
def _failure(program: str) -> str | None:
    """Tries it, once. Tools state their actions without awaiting, and this takes a few milliseconds."""
    trial = [program, *_ALWAYS, "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    try:
        result = subprocess.run([*trial, "/bin/sh", "-c", ":"], env={}, input=b"", capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap cannot run here ({error})"
    cause = result.stderr.decode(errors="replace").strip() or f"exit code {result.returncode}"
    return f"bubblewrap cannot run here ({cause})" if result.returncode else None


async def confined(context: Context, confinement: Confinement) -> list[str]:
    """The words to put before a command."""
    folders = context.workspace
    if confinement.sandboxed:
        mounts, options = Mounts("--ro-bind"), ["--unshare-all", "--setenv", "TMPDIR", "/tmp"]
        scratch = await context.thread.own("the sandbox's /tmp", _scratch) if confinement.kind == "workspace" else None
        for folder in confinement.needed:
            with suppress(OSError):  # It exists, or else the command could not make it either.
                folder.mkdir()
        results = [context.thread.results, *confinement.results]
        await asyncio.to_thread(show_only_project, mounts, folders, results, scratch)
    else:
        mounts, options = Mounts("--dev-bind"), []
    mask_private(mounts, confinement.hidden, confinement.frozen)
    await asyncio.to_thread(mask_rules, mounts, confinement.unreadable, confinement.unwritable, confinement.tracked)
    return [installed("bwrap", context), *_ALWAYS, *options, *mounts.arguments(), "--chdir", str(folders.cwd), "--"]


@contextmanager
def history_masked(context: Context, tracked: Sequence[Path]) -> Iterator[dict[str, str]]:
    """git settings that make these paths pass for binary, since a mask does not reach their earlier versions."""
    top = repository_of(context.workspace.root)
    assert top
    names = (re.sub(r"[^A-Za-z0-9_./-]+", "*", str(path.relative_to(top))) for path in tracked)
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/attributes")
    with tempfile.NamedTemporaryFile(dir=context.thread.results) as file:
        file.write(own.read_bytes() if own.is_file() else b"")
        file.write("".join(f"\n/{name} -diff\n/{name}/** -diff\n" for name in names).encode())
        file.flush()
        yield {"core.attributesFile": file.name}


@asynccontextmanager
async def _scratch() -> AsyncIterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ciri-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)
