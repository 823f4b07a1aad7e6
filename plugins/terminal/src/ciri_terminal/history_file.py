"""The lines that were sent at the REPL, each kept with its thread's id so that it can go when the thread does.

An entry is a line `# TIME thread ID`, and then each line of its text after a `+`. Those of ciri 0.1 name no thread.
"""

import fcntl
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ciri_core import App, write_atomically

_ENTRY = re.compile(r"^(?:# (.*?)(?: thread (\w+))?\n)?((?:\+.*\n?)+)", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Entry:
    text: str
    #: The local time, as it is written in the file.
    when: str
    thread: str | None

    @property
    def sent(self) -> float:
        with suppress(ValueError):
            return datetime.fromisoformat(self.when).timestamp()
        return 0

    def __bytes__(self) -> bytes:
        head = f"# {self.when}" + (f" thread {self.thread}" if self.thread else "")
        return "\n".join(["", head, *(f"+{line}" for line in self.text.split("\n")), ""]).encode(errors="replace")


class HistoryFile:
    """Only the user can read it. Its methods raise `OSError`."""

    def __init__(self, app: App) -> None:
        self.path: Path = app.folders.core / "history"

    def read(self) -> list[Entry]:
        """The oldest comes first."""
        content = self.path.read_bytes().decode(errors="replace") if self.path.exists() else ""
        return [
            Entry(lines[1:].removesuffix("\n").replace("\n+", "\n"), when, thread or None)
            for when, thread, lines in _ENTRY.findall(content)
        ]

    def add(self, text: str, thread: str) -> None:
        with self.locked():
            self.path.touch(0o600)
            self.path.chmod(0o600)
            with self.path.open("ab") as file:
                file.write(bytes(Entry(text, str(datetime.now()), thread)))

    def replace(self, entries: Sequence[Entry]) -> None:
        write_atomically(self.path, b"".join(map(bytes, entries)), 0o600)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes from adding a line. The lock is on the folder, since the file gets replaced."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)
