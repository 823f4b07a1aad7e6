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
from .confinement import Confinement
from .environment import environment, with_git_settings

_LARGEST_FILE = 50_000_000
# The end of the output is written again with each new piece, so that a key is hidden even if it came in two.
_OPEN_END = 16_000
# Signs of the sandbox: the first in any output, since a pipe hides the exit code, and the second in a failure's.
_BLOCKED = re.compile(r"(?i:read-only file system|network is unreachable|resolve host|name resolution)|EAI_AGAIN|EROFS")
_PERHAPS_BLOCKED = re.compile(
    r"\A\s*\Z|permission denied|not permitted|resource busy|is a directory|connect|ENOTFOUND|dns error|bwrap:"
    r"|not found|no such file",
    re.IGNORECASE,
)
_GUARDED = re.compile("read-only file system|permission denied|resource busy|file type|regular files|sudo: ", re.I)
_SANDBOX_HINT = (
    "[This ran in a sandbox with no network, home folder or private keys, where only the project (not .git or .env) "
    "is writable. If that is why it failed, use execute with outside_sandbox=true, which asks the user.]"
)
_RULES_HINT = "[The user's permission rules keep some files, and sudo, from commands. That may be why it failed.]"


class Run:
    """One run of a program. Its output and errors go together into `file`, without keys."""

    def __init__(self, context: Context, confinement: Confinement) -> None:
        self._context, self._confinement = context, confinement
        self.file = context.thread.results / f"{secrets.token_hex(4)}.log"
        self.file.touch()
        #: Stays None if it timed out.
        self.code: int | None = None
        self._end, self._settled, self._overflowed = "", 0, False

    @property
    def sandboxed(self) -> bool:
        return self._confinement.sandboxed

    @property
    def hint(self) -> str:
        """What to tell the model if the confinement may be why something failed."""
        end = self._end[-2000:]
        kind = self._confinement.kind
        if kind == "workspace" and (_BLOCKED.search(end) or (self.code and _PERHAPS_BLOCKED.search(end))):
            return _SANDBOX_HINT
        return _RULES_HINT if kind and _GUARDED.search(end) and self.code else ""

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
        env = {**environment(context, sandboxed=self.sandboxed), "PWD": str(cwd or context.workspace.cwd), **variables}
        # The shell that starts a program may drop what it cannot name, such as bash's exported functions.
        if unnameable := [f"{name}={value}" for name, value in env.items() if not name.isidentifier()]:
            command = ["/usr/bin/env", "--", *unnameable, *command]
        async with AsyncExitStack() as stack:
            if tracked := self._confinement.tracked:
                env = with_git_settings(env, stack.enter_context(sandbox.history_masked(context, tracked)))
            if self._confinement.kind:
                command = [*await stack.enter_async_context(sandbox.confined(context, self._confinement)), *command]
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
