"""The SQLite file that holds every thread, as rows that are only ever added. docs/journal.md has the format."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import CiriError

FORMAT = 1
_APPLICATION = int.from_bytes(b"ciri")
_BUSY_SECONDS = 30
_SCHEMA = (
    "CREATE TABLE threads (id TEXT PRIMARY KEY, project TEXT NOT NULL)",
    "CREATE TABLE entries (id INTEGER PRIMARY KEY, thread TEXT NOT NULL, task TEXT NOT NULL,"
    " kind TEXT NOT NULL, at REAL NOT NULL, data TEXT NOT NULL)",
    "CREATE INDEX entries_by_task ON entries (thread, task)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)
_encode = json.JSONEncoder(separators=(",", ":")).encode


class JournalError(CiriError):
    """The journal cannot be read or written."""


class Entry(NamedTuple):
    task: str
    kind: str
    at: float
    data: Mapping[str, Any]


class Row(NamedTuple):
    """An entry as it is stored, with its data as JSON."""

    task: str
    kind: str
    at: float
    data: str


def row_of(entry: Entry) -> Row:
    return Row(entry.task, entry.kind, entry.at, _encode(entry.data))


def entry_of(row: Row) -> Entry:
    return Entry(row.task, row.kind, row.at, json.loads(row.data))


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, thread: str, rows: Sequence[Row], new_in: Path | None = None) -> None:
        """Commits all of them or none. `new_in` is the project of a thread that has no entries yet."""
        with self._errors(), self._db as db:
            db.execute("BEGIN IMMEDIATE")
            if new_in:
                db.execute("INSERT INTO threads VALUES (?, ?)", (thread, _text_of(new_in)))
            db.executemany("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", [(thread, *row) for row in rows])

    def read(self, thread: str, kinds: Collection[str], task: str | None = None) -> list[Entry]:
        query = f"SELECT task, kind, at, data FROM entries WHERE kind IN ({','.join('?' * len(kinds))}) AND thread = ?"
        rows = self._run(f"{query} {'AND task = ?' if task else ''} ORDER BY id", *kinds, thread, *filter(None, [task]))
        with self._errors():
            return [entry_of(Row(*row)) for row in rows]

    def threads(self, project: Path) -> list[str]:
        """The project's threads, the one last worked on first."""
        if not self.path.exists():
            return []
        work = "thread = threads.id AND task = 'main' AND kind NOT IN ('undo', 'mail')"
        latest = f"SELECT id FROM entries WHERE {work} ORDER BY id DESC LIMIT 1"
        rows = self._run(f"SELECT id FROM threads WHERE project = ? ORDER BY ({latest}) DESC", _text_of(project))
        return [row[0] for row in rows]

    def delete(self, thread: str) -> None:
        self._run("PRAGMA secure_delete = ON")
        with self._errors(), self._db as db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("DELETE FROM entries WHERE thread = ?", (thread,))
            db.execute("DELETE FROM threads WHERE id = ?", (thread,))

    def close(self) -> None:
        """Moves the write-ahead log into the file, so that the file alone is a whole copy. It reopens on demand."""
        if db := vars(self).pop("_db", None):
            db.close()

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._errors():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise JournalError(f"The journal {self.path} cannot be used: {error}. What it holds is intact.") from None
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            raise JournalError(
                f"The journal {self.path} is damaged: {error}. It was left as it is; move it away to start a new one."
            ) from None

    @cached_property
    def _db(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)
        db = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)
        if self._is_empty(db):
            _use_wal(db)
            with db:
                db.execute("BEGIN IMMEDIATE")
                if self._is_empty(db):  # Another process may have come first.
                    for statement in _SCHEMA:
                        db.execute(statement)
        db.execute("PRAGMA synchronous = NORMAL")
        return db

    def _is_empty(self, db: sqlite3.Connection) -> bool:
        """Also refuses a file that this ciri must not write to."""
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if version > FORMAT:
            raise JournalError(
                f"The journal {self.path} has format {version}, from a newer ciri; this one reads up to {FORMAT}. "
                "Upgrade ciri. Nothing was changed."
            )
        if tables and application != _APPLICATION:
            raise JournalError(f"{self.path} is another program's database, not a journal. Move it, or set CIRI_HOME.")
        return not tables


def _text_of(path: Path) -> str:
    """SQLite takes only UTF-8, which a path need not be."""
    return str(path).encode(errors="backslashreplace").decode()


def _use_wal(db: sqlite3.Connection) -> None:
    # SQLite does not wait for this lock, which two first runs can both want.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
