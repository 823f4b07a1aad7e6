"""Confines commands with bubblewrap."""

import asyncio
import fcntl
import os
import re
import stat
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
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


@asynccontextmanager
async def confined(context: Context, confinement: Confinement) -> AsyncIterator[list[str]]:
    """The words to put before a command."""
    folders = context.workspace
    with ExitStack() as stack:
        if confinement.sandboxed:
            mounts, options = Mounts("--ro-bind"), ["--unshare-all", "--setenv", "TMPDIR", "/tmp"]
            writes = confinement.kind == "workspace"
            scratch = await context.thread.own("the sandbox's /tmp", _scratch) if writes else None
            if scratch:
                for path in (*folders.protected, folders.root / ".ciri/drafts", folders.root / ".ciri/memory"):
                    for folder in reversed((path, *path.parents)):
                        if folders.root in folder.parents and folder.resolve() == folder:
                            stack.enter_context(_mount_point(folder))
            results = [context.thread.results, *confinement.results]
            await asyncio.to_thread(show_only_project, mounts, folders, results, scratch)
        else:
            mounts, options = Mounts("--dev-bind"), []
        mask_private(mounts, confinement.hidden, confinement.frozen)
        await asyncio.to_thread(mask_rules, mounts, confinement.unreadable, confinement.unwritable, confinement.tracked)
        yield [installed("bwrap", context), *_ALWAYS, *options, *mounts.arguments(), "--chdir", str(folders.cwd), "--"]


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


@contextmanager
def _mount_point(path: Path) -> Iterator[None]:
    """Keeps an empty folder where a protected path is missing, since only what exists can be made read-only.

    The sticky bit marks it as ours, even after a crash. Each sandbox holds a shared lock on it, and the last
    to end removes it.
    """
    with suppress(OSError):  # It exists, or else the command could not make it either.
        path.mkdir(mode=0o777 | stat.S_ISVTX)
    if not (path.is_dir() and path.stat().st_mode & stat.S_ISVTX):
        yield
        return
    handle = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_SH)
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.fchmod(handle, stat.S_IMODE(os.fstat(handle).st_mode) & ~stat.S_ISVTX)
            path.rmdir()  # This fails if it has been put to use.
        os.close(handle)
