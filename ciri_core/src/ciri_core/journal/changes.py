"""File changes made through tools: guarded against lost updates, recorded, and undone."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..config.folders import Folders, staged, write_atomically
from ..config.trust import source_files
from ..errors import ToolError
from ..values.events import MAIN
from .ledger import RequestRecord

if TYPE_CHECKING:
    from ..agents.task import Task
    from .logbook import Logbook


@dataclass(frozen=True)
class Undone:
    """What `ciri undo` did. Paths are as receipts give them."""

    request: str
    #: Put back as they were, or removed if the request made them.
    restored: Sequence[str]
    #: Left, because something else changed them since.
    changed_since: Sequence[str]
    #: Left: the project's other files that were modified from its first command to its end.
    changed_by_commands: Sequence[str]
    commands: Sequence[str]


def note_read(task: Task, path: Path) -> None:
    if task.conversation.seen.get(str(path)) != (version := _version(path)):
        with task.log.transaction(urgent=False):
            task.record("saw", path=str(path), version=version)


def write(task: Task, path: Path, data: bytes | None, mode: int | None) -> None:
    folders, version = task.thread.app.folders, _version(path)
    name = folders.show(path)
    if version and task.conversation.seen.get(str(path), version) != version:
        raise ToolError(f"{name} has changed since you read it. Read it again, then redo your change.")
    if version and not path.is_file():
        raise ToolError(f"{name} is not a regular file.")
    if version and not os.access(path, os.W_OK):
        raise ToolError(f"{name} is read-only.")
    before = path.read_bytes() if version else None
    if before == data and mode is None:
        return

    if before is not None:
        write_atomically(task.log.backups / _digest(before), before, 0o600)
    made = [folders.show(folder) for folder in path.parents if not folder.exists()]
    old_mode = path.stat().st_mode & 0o7777 if version else None
    try:
        with staged(path, data, mode):
            # Recorded when only the rename remains, so that no change is missed and hardly any imagined.
            task.record("file", path=name, before=_digest(before), after=_digest(data), mode=old_mode, folders=made)
    except OSError as error:
        raise ToolError(f"{name} could not be written: {error.strerror}") from None
    note_read(task, path)


def undo_latest(log: Logbook, folders: Folders) -> Undone | None:
    requests = log.ledger.requests
    if (number := max((n for n, request in enumerate(requests) if request.undoable), default=None)) is None:
        return None
    undone = _undo(requests[number], folders, log.backups)
    with log.transaction():
        log.record(MAIN, "undo", request=number)
        if undone.restored:
            text = f"The user undid the changes that were made to: {', '.join(undone.restored)}"
            log.record(MAIN, "mail", key=f"undo{number}", text=text)
    return undone


def _undo(request: RequestRecord, folders: Folders, backups: Path) -> Undone:
    by_file: dict[str, list[Mapping[str, Any]]] = {}
    for entry in request._files:
        by_file.setdefault(entry.data["path"], []).append(entry.data)
    commands = [entry for entry in request._commands if not entry.data["harmless"]]
    by_commands = _modified(folders, commands[0].at, request.ended) if commands else []

    originals, left = {}, []
    for name, writes in by_file.items():
        path = folders.root / name
        now = _digest(path.read_bytes() if path.is_file() else None)
        # Each write must have been followed by the next, or by nothing.
        followed_by = [*(write["before"] for write in writes[1:]), now]
        if now == writes[0]["before"]:
            continue
        if [write["after"] for write in writes] == followed_by and path.resolve() == path:
            originals[name] = writes[0]
        else:
            left.append(name)

    # What was made goes first, since a new folder may stand where an old file was.
    for name in (name for name, original in originals.items() if not original["before"]):
        (folders.root / name).unlink()
    for name in sorted((name for entry in request._files for name in entry.data["folders"]), reverse=True):
        with suppress(OSError):  # It holds something else by now.
            (folders.root / name).rmdir()
    for name, original in originals.items():
        try:
            if original["before"]:
                write_atomically(folders.root / name, (backups / original["before"]).read_bytes(), original["mode"])
        except OSError:
            left.append(name)
    return Undone(
        request=request.text or request.specialist or "",
        restored=[name for name in originals if name not in left],
        changed_since=left,
        changed_by_commands=[name for name in by_commands if name not in by_file],
        commands=[entry.data["text"] for entry in commands],
    )


def _modified(folders: Folders, start: float, end: float) -> list[str]:
    files = (file for file in source_files(folders.root) if not file.is_relative_to(folders.core))
    # A file's time can lag the clock by a tick.
    return [folders.show(file) for file in files if start - 0.02 <= file.stat().st_mtime <= end]


def _digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


def _version(path: Path) -> str:
    """Changes whenever the file does, without reading it. Empty if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
