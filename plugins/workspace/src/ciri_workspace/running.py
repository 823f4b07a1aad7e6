"""Runs a program, confined as its permission requires."""

import asyncio
import codecs
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

from ciri_core import Context, spawn

from . import sandbox
from .confinement import Confinement
from .environment import environment, with_git_settings
from .lookout import Lookout
from .output import Output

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
    """One run of a program. Its output and errors go together into `output`."""

    def __init__(self, context: Context, confinement: Confinement) -> None:
        self._context, self._confinement = context, confinement
        self.output = Output(context)
        #: Stays None if it timed out or was stopped.
        self.code: int | None = None

    @property
    def sandboxed(self) -> bool:
        return self._confinement.sandboxed

    @property
    def hint(self) -> str:
        """What to tell the model if the confinement may be why something failed."""
        end = self.output.end[-2000:]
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
        # Made before the mounts are chosen, so that a path which appears meanwhile is watched too.
        lookout = Lookout(context) if self._confinement.kind == "workspace" else None
        async with AsyncExitStack() as stack:
            if tracked := self._confinement.tracked:
                env = with_git_settings(env, stack.enter_context(sandbox.history_masked(context, tracked)))
            if self._confinement.kind:
                command = [*await sandbox.confined(context, self._confinement), *command]
            if lookout:
                await stack.enter_async_context(lookout.watching())
            # With a pipe of asyncio's, waiting for the program would also wait for whatever it left running.
            reading_end, writing_end = os.pipe()
            source = stack.enter_context(os.fdopen(reading_end, "rb"))
            sink = stack.enter_context(os.fdopen(writing_end, "wb"))
            copying = asyncio.create_task(self._copy(source))
            stack.push_async_callback(_cancel, copying)
            async with spawn(*command, stdout=sink, stderr=sink, env=env, cwd=env["PWD"]) as process:
                sink.close()
                ends = [asyncio.ensure_future(end) for end in (process.wait(), *([lookout.alarm()] if lookout else []))]
                for end in ends:
                    stack.push_async_callback(_cancel, end)
                ended, _ = await asyncio.wait(ends, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
                self.code = process.returncode
            with suppress(TimeoutError):  # A daemon that left the process group still has the pipe.
                await asyncio.wait_for(copying, 0.5)
        if lookout and lookout.note:
            self.code = self.code or 1  # What it did has not lasted.
            return lookout.note
        if self.code is None:
            return "[Stopped, as a protected path appeared.]" if ended else f"[Killed at its timeout of {timeout:g} s.]"
        return f"[exit code {self.code if self.code >= 0 else 128 - self.code}]" if self.code else ""

    async def _copy(self, source: BinaryIO) -> None:
        stream, decoder = asyncio.StreamReader(), codecs.getincrementaldecoder("utf-8")("replace")
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stream), source)
        try:
            while chunk := await stream.read(1 << 18):
                self.output.append(decoder.decode(chunk))
            self.output.append(decoder.decode(b"", final=True))
        finally:
            transport.close()

    def result(self, *notes: str) -> str:
        """The excerpt and the notes. The file is kept only if it has more."""
        self.output.drop_file_unless_needed()
        return "\n".join(filter(None, (self.output.excerpt(), *notes)))


async def _cancel(task: asyncio.Future[Any]) -> None:
    task.cancel()
    await asyncio.wait([task])
