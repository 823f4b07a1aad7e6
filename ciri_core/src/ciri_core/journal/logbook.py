"""An open thread's share of the journal: the one place where what happens is written down, and then believed."""

import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ..app import App
from ..config.folders import write_atomically
from ..errors import describe
from ..text import excerpt
from .ledger import Ledger
from .store import Entry, JournalError, Row, entry_of, row_of

_LONGEST_RESULT = 30_000


class Logbook:
    def __init__(self, app: App, thread: str) -> None:
        self._app, self._thread, self._journal = app, thread, app.threads._journal
        self._lock: IO[bytes] | None = None
        #: The latest finished tasks' answers. Older ones are read back from the journal.
        self._answers: dict[str, str] = {}
        self._waiting: list[Row] = []
        self._open_transactions = 0
        self._is_stored = False
        self.ledger = Ledger()
        self.broken: JournalError | None = None
        #: Files as they were before tools changed them. They may hold keys, so they stay out of the journal.
        self.backups = app.folders.core / "undo" / thread

    def load(self) -> None:
        """Takes the thread for this process, and reads what it holds."""
        self._lock = self._lock or self._app.threads._lock(self._thread)
        self.ledger, self.broken, self._answers = self._app.threads._ledger(self._thread), None, {}
        self._waiting = []
        self._is_stored = bool(self.ledger.requests)
        self.ledger.mark_interrupted()

    def close(self) -> None:
        self._journal.close()
        if self._lock:
            self._lock.close()

    def read(self, kinds: Collection[str], task: str) -> list[Entry]:
        waiting = [entry_of(row) for row in self._waiting if row.task == task and row.kind in kinds]
        return self._journal.read(self._thread, kinds, task) + waiting

    def record(self, task: str, kind: str, /, **data: Any) -> Entry:
        """After one failure all writes fail, so that no agent goes on with work that would be lost."""
        if self.broken:
            raise self.broken
        self._lock = self._lock or self._app.threads._lock(self._thread)
        entry = Entry(task, kind, time.time(), self._without_secrets(data))
        self._waiting.append(row_of(entry))
        if not self._open_transactions:
            self._commit()
        self.ledger.apply(entry)
        if kind == "end":
            self._keep_answer(task, entry.data["text"])
        return entry

    @contextmanager
    def transaction(self, *, urgent: bool = True) -> Iterator[None]:
        """What is recorded inside is committed whole or not at all. Nothing may be awaited inside.

        If a resume could do without it, it is not `urgent`, and waits for the next commit. Order is kept.
        """
        self._open_transactions += 1
        before = len(self._waiting)
        try:
            yield
        except Exception as error:
            if len(self._waiting) > before:  # The ledger has believed these, so it must be read again.
                self._waiting, self.broken = [], JournalError(describe(error))
            raise
        finally:
            self._open_transactions -= 1
        if urgent and not self._open_transactions:
            self._commit()

    def _commit(self) -> None:
        rows, self._waiting = self._waiting, []
        try:
            self._journal.append(self._thread, rows, None if self._is_stored else self._app.folders.root)
            self._is_stored = True
        except JournalError as error:
            self.broken = error
            raise

    def answer_of(self, task: str) -> str:
        if task in self._answers or self.broken:
            return self._answers.get(task, "")
        return next((str(entry.data["text"]) for entry in reversed(self.read(["end"], task))), "")

    @property
    def results(self) -> Path:
        folder = self._app.folders.core / "results" / self._thread
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def save(self, text: str) -> Path:
        try:
            write_atomically(path := self.results / f"{secrets.token_hex(4)}.txt", text.encode(errors="replace"))
        except OSError as error:
            raise JournalError(f"A long result could not be saved: {error}") from None
        return path

    def fit(self, text: str, context_tokens: int | None = None) -> str:
        """Cuts a result that would take over a quarter of the context to an excerpt, which says where the rest is."""
        text, limit = self._app.redact(text), min(_LONGEST_RESULT, context_tokens or _LONGEST_RESULT)
        if len(text) <= limit:
            return text
        lines = text.count("\n") + 1
        return f"{excerpt(text, limit // 2)}\n[An excerpt. Read or grep all {lines:,} lines in {self.save(text)}]"

    def _keep_answer(self, task: str, text: str) -> None:
        self._answers.pop(task, None)
        self._answers[task] = text
        if 0 < self._app.settings.subagent.max_completed < len(self._answers):
            del self._answers[next(iter(self._answers))]

    def _without_secrets(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._app.redact(value)
        if isinstance(value, dict):
            return {key: self._without_secrets(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._without_secrets(item) for item in value]
        return value
