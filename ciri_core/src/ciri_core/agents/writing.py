"""File changes made through tools: guarded against lost updates, and recorded so that they can be undone."""

import hashlib
import os
from pathlib import Path

from ..config.workspace import Workspace
from ..errors import ToolError
from ..files import staged, version_of, write_atomically
from ..journal.entries import Saw, Wrote
from .task import Task


def note_read(task: Task, path: Path) -> None:
    if task.conversation.seen.get(str(path)) != (version := version_of(path)):
        with task.journal.transaction(urgent=False):
            task.note(Saw(str(path), version))


def write(task: Task, project: Workspace, path: Path, data: bytes | None, mode: int | None) -> None:
    name, version = task.workspace.show(path), version_of(path)
    if version and task.conversation.seen.get(str(path), version) != version:
        raise ToolError(f"{name} has changed since you read it. Read it again, then redo your change.")
    if version and not path.is_file():
        raise ToolError(f"{name} is not a regular file.")
    if version and not os.access(path, os.W_OK):
        raise ToolError(f"{name} is read-only.")
    before = path.read_bytes() if version else None
    if before == data and mode is None:
        return

    for content in (before, data):
        if content is not None and not (backup := task.journal.backups / _digest(content)).exists():
            write_atomically(backup, content, 0o600)
    project = task.workspace if task.workspace.origin else project
    made = [project.show(folder) for folder in path.parents if not folder.exists()]
    old_mode = path.stat().st_mode & 0o7777 if version else None
    try:
        with staged(path, data, mode):
            # Recorded when only the rename remains, so that no change is missed and hardly any imagined.
            task.note(
                Wrote(project.show(path), _digest(before), _digest(data), old_mode, made, mode, task.workspace.copy_for)
            )
    except OSError as error:
        raise ToolError(f"{name} could not be written: {error.strerror}") from None
    note_read(task, path)


def _digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()
