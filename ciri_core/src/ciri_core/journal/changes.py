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
    root = folders.root
    by_file: dict[str, list[Mapping[str, Any]]] = {}
    for entry in request._files:
        by_file.setdefault(entry.data["path"], []).append(entry.data)
    commands = [entry for entry in request._commands if not entry.data["harmless"]]
    by_commands = [
        name
        for file in (source_files(root) if commands else ())
        if commands[0].at - 0.02 <= file.stat().st_mtime <= request.ended  # File times lag by up to a tick.
        and (name := str(file.relative_to(root))) not in by_file
        and not file.is_relative_to(folders.core)
    ]

    restored, left = [], []
    for name, writes in by_file.items():
        path, first = root / name, writes[0]
        now = _digest(path.read_bytes() if path.is_file() else None)
        if now == first["before"]:
            continue
        # Each write must have been followed by the next, or by nothing.
        if [write["after"] for write in writes] != [
            *(write["before"] for write in writes[1:]),
            now,
        ] or path.resolve() != path:
            left.append(name)
            continue
        write_atomically(path, (backups / first["before"]).read_bytes() if first["before"] else None, first["mode"])
        restored.append(name)
    for folder in sorted((name for entry in request._files for name in entry.data["folders"]), reverse=True):
        with suppress(OSError):  # It holds something else by now.
            (root / folder).rmdir()
    return Undone(request.text, restored, left, by_commands, [entry.data["text"] for entry in commands])


def _digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


def _version(path: Path) -> str:
    """Changes whenever the file does, without reading it. Empty if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
