"""The files below a folder, without those that git ignores, for attaching and for completion."""

import asyncio
import heapq
import os
import shutil
import sysconfig
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ciri_core import App, CiriError, spawn

_MOST_BYTES = 32 << 20
_LONGEST_WAIT = 5
_FRESH_SECONDS = 10
_MOST_OFFERED = 50


async def list_files(app: App, folder: Path) -> tuple[list[str], bool]:
    """Their relative paths in order, and whether that is all of them. Unlike git, ripgrep runs no project code."""
    places = [sysconfig.get_path("scripts"), *filter(os.path.isabs, os.get_exec_path())]
    if not (ripgrep := shutil.which("rg", path=os.pathsep.join(places))):
        raise CiriError("ripgrep (rg) is not installed")
    options = ("--no-config", "--files", "--null", "--hidden", "--no-require-git", "--glob=!.git", "--no-messages")
    output = bytearray()
    async with spawn(ripgrep, *options, cwd=folder, env=app.command_env(), stdout=asyncio.subprocess.PIPE) as process:
        assert process.stdout
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT):
                while len(output) < _MOST_BYTES and (chunk := await process.stdout.read(1 << 20)):
                    output += chunk
        return sorted(os.fsdecode(bytes(output)).split("\0")[:-1]), process.stdout.at_eof()


class _Index:
    def __init__(self, app: App) -> None:
        self.folder = app.folders.cwd
        self.files, _ = asyncio.run(list_files(app, self.folder))
        self.stale_at = time.monotonic() + _FRESH_SECONDS

    @cached_property
    def folders(self) -> list[str]:
        found: set[str] = set()
        for folder in {file.rpartition("/")[0] for file in self.files}:
            while folder and folder not in found:
                found.add(folder)
                folder = folder.rpartition("/")[0]
        return sorted(f"{folder}/" for folder in found)


_index: _Index | None = None


def complete_path(app: App, typed: str, *, files: bool) -> list[tuple[str, str]]:
    """What is in the folder typed so far, then names that hold the text, then paths that do. Not for the event loop."""
    global _index
    if typed.startswith(("/", "~", "./", "../")):
        return _described(_beside(app.folders.cwd, typed, files))
    index = _index
    if not index or index.folder != app.folders.cwd or index.stale_at < time.monotonic():
        index = _index = _Index(app)
    wanted, depth = typed.lower(), typed.count("/")

    def rank(path: str) -> tuple[int, int, str]:
        bare = path.lower().removesuffix("/")
        if bare.startswith(wanted) and bare.count("/") == depth:
            return 0, bare.startswith("."), bare
        name = bare.rpartition("/")[2]
        return 1 if name.startswith(wanted) else 2 if wanted in name else 3, len(path), path

    paths = [*index.folders, *index.files] if files else index.folders
    # A folder's own entries are enough when no name has been started.
    if not wanted or wanted.endswith("/"):
        found = [p for p in paths if p.count("/", 0, -1) == depth and p.lower().startswith(wanted)]
    else:
        found = [path for path in paths if wanted in path.lower()]
    return _described(heapq.nsmallest(_MOST_OFFERED, found, key=rank))


def _beside(cwd: Path, typed: str, files: bool) -> list[str]:
    """Outside the project nothing is indexed, so only the folder typed so far is looked at."""
    parent, slash, start = typed.rpartition("/") if typed != "~" else ("~", "/", "")
    try:
        with os.scandir(cwd / Path(parent + slash).expanduser()) as scan:
            names = [e.name + "/" * e.is_dir() for e in scan if e.name.lower().startswith(start.lower())]
    except (OSError, RuntimeError, ValueError):
        return []
    shown = (name for name in names if (files or name.endswith("/")) and (start or not name.startswith(".")))
    return [parent + slash + name for name in heapq.nsmallest(_MOST_OFFERED, shown)]


def _described(paths: list[str]) -> list[tuple[str, str]]:
    return [(path, "folder" if path.endswith("/") else "") for path in paths]
