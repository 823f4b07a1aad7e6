"""A project's threads, as the journal has them."""

import fcntl
import shutil
from dataclasses import dataclass
from typing import IO

from ..config.folders import Folders
from ..errors import CiriError, UsageError
from ..values.messages import Message, message_from
from . import ledger
from .ledger import Ledger, RequestRecord, TaskRecord
from .store import Journal


class ThreadBusy(CiriError):
    """Another process has the thread open."""


@dataclass(frozen=True)
class ThreadRecord:
    id: str
    #: The root of its delegation tree.
    main: TaskRecord
    requests: list[RequestRecord]


class Threads:
    def __init__(self, journal: Journal, folders: Folders) -> None:
        self._journal, self._folders = journal, folders

    def ids(self) -> list[str]:
        """The one last worked on comes first."""
        return self._journal.threads(self._folders.root)

    def find(self, start: str | None = None) -> str:
        """The id that starts this way, or the latest. Another project's threads are never found."""
        matches = [thread for thread in self.ids() if thread.startswith(start or "")]
        if not matches:
            raise UsageError(f"This project has no thread {start!r}." if start else "This project has no threads yet.")
        if start and len(matches) > 1:
            raise UsageError(f"{start!r} starts several threads' ids: {', '.join(matches[:10])}")
        return matches[0]

    def read(self, thread: str) -> ThreadRecord:
        state = self._ledger(thread)
        if any(record.status in ("queued", "running") for record in state.tasks.values()):
            try:
                self._lock(thread).close()
                state.mark_interrupted()
            except ThreadBusy:
                pass
        return ThreadRecord(thread, state.main, state.requests)

    def messages(self, thread: str, task: str = "main") -> list[Message]:
        """All that one agent said and was told, including what was later compacted."""
        return [message_from(entry.data["message"]) for entry in self._journal.read(thread, ["message"], task)]

    def delete(self, thread: str) -> None:
        thread = self.find(thread)
        with self._lock(thread):
            self._journal.delete(thread)
            self._journal.close()
            for kept in ("results", "undo"):
                shutil.rmtree(self._folders.core / kept / thread, ignore_errors=True)
            (self._folders.core / "locks" / thread).unlink()

    def _ledger(self, thread: str) -> Ledger:
        return Ledger(self._journal.read(thread, ledger.KINDS))

    def _lock(self, thread: str) -> IO[bytes]:
        """Held until the file is closed or the process dies."""
        path = self._folders.core / "locks" / thread
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("ab")
        except OSError as error:
            raise CiriError(f"The core harness cannot be written: {error}") from None
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise ThreadBusy(f"Thread {thread} is in use by another ciri process.") from None
        return file
