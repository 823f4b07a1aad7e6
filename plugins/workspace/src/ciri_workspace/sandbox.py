"""Confines commands with bubblewrap."""

import asyncio
import fcntl
import os
import re
import stat
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal

from ciri_core import App, Context

from .mounts import Mounts, mask_rules, show_only_project
from .paths import system_program

#: `rules` leaves a command all that the user has, but for the paths that permission rules guard.
Confinement = Literal["read-only", "workspace", "rules"]

# Root keeps its capabilities unless they are dropped, and could then undo the mounts.
_ALWAYS = ("--die-with-parent", "--cap-drop", "ALL")
_CREDENTIAL = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|(^|_)AUTH(_|$)", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/@\s]*:[^/@\s]*@")


def problem(app: App) -> str | None:
    """Why there is no sandbox, if there is none."""
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux"
    program = system_program("bwrap", app.folders.root)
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


def without_credentials(env: dict[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if not _PASSWORD_IN_URL.search(value)}
    # git refuses to run with only some of its GIT_CONFIG_* variables.
    return {name: value for name, value in kept.items() if not (_CREDENTIAL.search(name) or "GIT_CONFIG_COUNT" in name)}


@asynccontextmanager
async def confined(context: Context, confinement: Confinement) -> AsyncIterator[list[str]]:
    """The words to put before a command."""
    folders = context.workspace
    program = system_program("bwrap", folders.root)
    assert program
    with ExitStack() as stack:
        if confinement == "rules":
            mounts, options = Mounts("--dev-bind"), []
        else:
            mounts, options = Mounts("--ro-bind"), ["--unshare-all", "--setenv", "TMPDIR", "/tmp"]
            scratch = await context.thread.own("the sandbox's /tmp", _scratch) if confinement == "workspace" else None
            if scratch:
                for path in (*folders.protected, folders.root / ".ciri/drafts", folders.root / ".ciri/memory"):
                    for folder in reversed((path, *path.parents)):
                        if folders.root in folder.parents and folder.resolve() == folder:
                            stack.enter_context(_mount_point(folder))
            await asyncio.to_thread(show_only_project, mounts, folders, context.thread.results, scratch)
        await asyncio.to_thread(mask_rules, mounts, *guarded(context, confinement), folders.root)
        yield [program, *_ALWAYS, *options, *mounts.arguments(), "--chdir", str(folders.cwd), "--"]


def guarded(context: Context, confinement: Confinement) -> tuple[list[str], list[str]]:
    """The globs of what a command must not read, and must not write. An allow rule gives it the credentials."""
    exempt = context.workspace.private.globs if confinement == "rules" else ()
    unreadable, unwritable = context.off_limits("read").globs, context.off_limits("write").globs
    return [glob for glob in unreadable if glob not in exempt], [glob for glob in unwritable if glob not in exempt]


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
