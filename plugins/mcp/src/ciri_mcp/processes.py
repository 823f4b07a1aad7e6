"""A server's process, and the log of what it says outside the protocol."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ciri_core import App, spawn

from .definitions import Command
from .variables import server_env

LARGEST_MESSAGE = 64 * 2**20

_LARGEST_LOG = 2**20
_TAIL = 1500
_CHUNK = 2**16


class Log:
    def __init__(self, app: App, name: str) -> None:
        self._app = app
        self.path = app.folders.core / "logs" / f"toolkit-{name}.log"
        self.tail = ""

    def write(self, data: bytes) -> None:
        if not (text := self._app.redact(data.decode(errors="replace"))):
            return
        self.tail = (self.tail + text)[-_TAIL:]
        with suppress(OSError):  # A full disk must not stop the server.
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                if file.tell() > _LARGEST_LOG:
                    file.truncate(0)
                file.write(text.encode())

    def explain(self, cause: str) -> str:
        if not self.tail.strip():
            return cause
        whole_lines = self.tail.partition("\n")[2] if len(self.tail) == _TAIL else self.tail
        return f"{cause} Its output ends (more in {self.path}):\n{(whole_lines or self.tail).strip()}"


class ServerProcess:
    def __init__(self, process: asyncio.subprocess.Process, log: Log) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.stdin, self.stdout, self.log, self._process = process.stdin, process.stdout, log, process
        #: Why ciri stopped listening to it, if it did.
        self.fault = ""
        self.logging = asyncio.create_task(self._copy_to_log(process.stderr))

    @property
    def ended(self) -> bool:
        return bool(self.fault) or self._process.returncode is not None or self.stdout.at_eof()

    async def ending(self) -> str:
        """What became of it, once its last words are in the log."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), 0.5)
        await asyncio.wait([self.logging], timeout=0.1)
        code = self._process.returncode
        if self.fault or code is None:
            return self.fault or "it closed the connection."
        return f"it was killed by signal {-code}." if code < 0 else f"it exited with code {code}."

    async def _copy_to_log(self, stream: asyncio.StreamReader) -> None:
        # Whole lines, since a secret that is split between two writes would not be hidden.
        pending = b""
        while chunk := await stream.read(_CHUNK):
            lines, newline, pending = (pending + chunk).rpartition(b"\n")
            if len(pending) > _CHUNK:
                lines, newline, pending = lines + newline + pending, b"", b""
            self.log.write(lines + newline)
            await asyncio.sleep(0)
        self.log.write(pending)


@asynccontextmanager
async def start_server(app: App, command: Command, log: Log) -> AsyncIterator[ServerProcess]:
    command.cwd.mkdir(parents=True, exist_ok=True)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    env = server_env(app, command.env)
    async with spawn(*command.words, cwd=command.cwd, env=env, limit=LARGEST_MESSAGE, **pipes) as process:
        server = ServerProcess(process, log)
        try:
            yield server
            server.stdin.close()  # The protocol's way to ask a server to end.
            await server.ending()
        finally:
            server.logging.cancel()
