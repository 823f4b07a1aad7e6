"""Puts files back as they were, unless something else has changed them since."""

import hashlib
from contextlib import suppress
from pathlib import Path

from ciri_core import Folders, RequestRecord, Undone, Wrote, source_files, write_atomically


def undo(request: RequestRecord, folders: Folders, backups: Path) -> Undone:
    by_file: dict[str, list[Wrote]] = {}
    for entry in request.writes:
        by_file.setdefault(entry.path, []).append(entry)
    commands = request.commands
    by_commands = _modified(folders, commands[0].at, request.ended) if commands else []

    originals, left = {}, []
    for name, writes in by_file.items():
        path = folders.root / name
        now = _digest(path.read_bytes() if path.is_file() else None)
        # Each write must have been followed by the next, or by nothing.
        followed_by = [*(write.before for write in writes[1:]), now]
        if now == writes[0].before:
            continue
        if [write.after for write in writes] == followed_by and path.resolve() == path:
            originals[name] = writes[0]
        else:
            left.append(name)

    # What was made goes first, since a new folder may stand where an old file was.
    for name in (name for name, original in originals.items() if not original.before):
        (folders.root / name).unlink()
    for name in sorted((name for entry in request.writes for name in entry.folders), reverse=True):
        with suppress(OSError):  # It holds something else by now.
            (folders.root / name).rmdir()
    for name, original in originals.items():
        try:
            if original.before:
                write_atomically(folders.root / name, (backups / original.before).read_bytes(), original.mode)
        except OSError:
            left.append(name)
    return Undone(
        request=request.text or request.specialist or "",
        restored=[name for name in originals if name not in left],
        changed_since=left,
        changed_by_commands=[name for name in by_commands if name not in by_file],
        commands=[command.entry.text for command in commands],
    )


def _modified(folders: Folders, start: float, end: float) -> list[str]:
    files = (file for file in source_files(folders.root) if not file.is_relative_to(folders.core))
    # A file's time can lag the clock by a tick.
    return [folders.show(file) for file in files if start - 0.02 <= file.stat().st_mtime <= end]


def _digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()
