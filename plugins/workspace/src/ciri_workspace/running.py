"""Runs a program, confined as its permission requires, and keeps its output in a file."""

import asyncio
import codecs
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from ciri_core import Context, spawn

from . import sandbox
from .common import room
from .sandbox import Confinement

_LARGEST_FILE = 50_000_000
# The end of the output is written again with each new piece, so that a key is hidden even if it came in two.
_OPEN_END = 16_000
# These would make a command mean something other than what was judged.
_SHELL_SETTINGS = ("BASH_ENV", "BASHOPTS", "SHELLOPTS", "CDPATH", "GLOBIGNORE", "POSIXLY_CORRECT")
_SEARCH_SETTINGS = ("RIPGREP_CONFIG_PATH", "GREP_OPTIONS")
# Signs of the sandbox: the first in any output, since a pipe hides the exit code, and the second in a failure's.
_BLOCKED = re.compile(r"(?i:read-only file system|network is unreachable|resolve host|name resolution)|EAI_AGAIN|EROFS")
_PERHAPS_BLOCKED = re.compile(
    r"\A\s*\Z|permission denied|not permitted|resource busy|is a directory|connect|ENOTFOUND|dns error|bwrap:"
    r"|not found|no such file",
    re.IGNORECASE,
)
_GUARDED = re.compile("read-only file system|permission denied|resource busy", re.IGNORECASE)
_SANDBOX_HINT = (
    "[This ran in a sandbox with no network and no home folder, where only the project (not .git) is writable. "
    "If that is why it failed, use execute with outside_sandbox=true, which asks the user.]"
)
_RULES_HINT = "[The user's permission rules keep some files from commands. That may be why it failed.]"


class Run:
    """One run of a program. Its output and errors go together into `file`, without keys."""

    def __init__(self, context: Context, confinement: Confinement | None) -> None:
        self._context, self._confinement = context, confinement
        self.file = context.thread.results / f"{secrets.token_hex(4)}.log"
        self.file.touch()
        #: Stays None if it timed out.
        self.code: int | None = None
        self._end, self._settled, self._overflowed = "", 0, False

    @property
    def sandboxed(self) -> bool:
        return self._confinement in ("read-only", "workspace")

    @property
    def hint(self) -> str:
        """What to tell the model if the confinement may be why something failed."""
        end = self._end[-2000:]
        if self._confinement == "workspace" and (_BLOCKED.search(end) or (self.code and _PERHAPS_BLOCKED.search(end))):
            return _SANDBOX_HINT
        return _RULES_HINT if self._confinement and _GUARDED.search(end) and self.code else ""

    async def finish(
        self,
        command: Sequence[str],
        timeout: float | None,
        *,
        cwd: Path | None = None,
        variables: Mapping[str, str] = {},
    ) -> str:
        """Runs it, and returns a line on how it ended, unless that was well."""
        context = self._context
        env = {**context.app.command_env(), "PWD": str(cwd or context.workspace.cwd), **variables}
        # Python holds back what it prints to a pipe, so a server would seem silent and a timeout would lose it.
        env.setdefault("PYTHONUNBUFFERED", "1")
        if context.mode != "full":
            env = {name: value for name, value in env.items() if name not in _SHELL_SETTINGS + _SEARCH_SETTINGS}
        async with AsyncExitStack() as stack:
            if self._confinement:
                command = [*await stack.enter_async_context(sandbox.confined(context, self._confinement)), *command]
            env = sandbox.without_credentials(env) if self.sandboxed else env
            # With a pipe of asyncio's, waiting for the program would also wait for whatever it left running.
            reading_end, writing_end = os.pipe()
            source = stack.enter_context(os.fdopen(reading_end, "rb"))
            sink = stack.enter_context(os.fdopen(writing_end, "wb"))
            copying = asyncio.create_task(self._copy(source))
            stack.push_async_callback(_cancel, copying)
            async with spawn(*command, stdout=sink, stderr=sink, env=env, cwd=env["PWD"]) as process:
                sink.close()
                with suppress(TimeoutError):
                    self.code = await asyncio.wait_for(process.wait(), timeout)
            with suppress(TimeoutError):  # A daemon that left the process group still has the pipe.
                await asyncio.wait_for(copying, 0.5)
        if self.code is None:
            return f"[Killed at its timeout of {timeout:g} s.]"
        return f"[exit code {self.code if self.code >= 0 else 128 - self.code}]" if self.code else ""

    async def _copy(self, source: BinaryIO) -> None:
        stream, decoder = asyncio.StreamReader(), codecs.getincrementaldecoder("utf-8")("replace")
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stream), source)
        try:
            with self.file.open("r+b") as file:
                while chunk := await stream.read(1 << 18):
                    self._append(file, decoder.decode(chunk))
                self._append(file, decoder.decode(b"", final=True))
        finally:
            transport.close()

    def _append(self, file: BinaryIO, text: str) -> None:
        # A NUL would make the file pass for binary.
        text = self._context.app.redact(self._end + text.replace("\0", "\ufffd"))
        file.seek(self._settled)
        if self._settled < _LARGEST_FILE:
            self._settled += file.write(text[:-_OPEN_END].encode())
        elif not self._overflowed:
            self._overflowed = True
            self._settled += file.write(f"\n[Past {_LARGEST_FILE // 10**6} MB, only the end is kept.]\n".encode())
        self._end = text[-_OPEN_END:]
        file.write(self._end.encode())
        file.truncate()

    def excerpt(self) -> str:
        """All of the output so far, or its start and end with where to find the rest."""
        size, limit = self.file.stat().st_size, room(self._context)
        with self.file.open("rb") as file:
            if size <= limit:
                return file.read().decode(errors="replace").rstrip("\n")
            start = file.read(limit // 6)
            file.seek(size - limit // 3)
            start_text, end_text = (part.decode(errors="ignore") for part in (start, file.read()))
        return f"{start_text}\n[… Read or grep all {size:,} bytes in {self.file} …]\n{end_text.rstrip()}"

    def result(self, *notes: str) -> str:
        """The excerpt and the notes. The file is kept only if it has more."""
        text = "\n".join(filter(None, (self.excerpt(), *notes)))
        if self.file.stat().st_size <= room(self._context):
            self.file.unlink()
        return text


async def _cancel(task: asyncio.Task[object]) -> None:
    task.cancel()
    await asyncio.wait([task])
