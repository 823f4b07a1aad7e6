"""Takes back a request's changes to files."""

from pathlib import Path

from ciri_core import RequestRecord, Thread, Undone, hookimpl

__all__: list[str] = []


@hookimpl(trylast=True)
def ciri_undo(thread: Thread, request: RequestRecord, backups: Path) -> Undone:
    from .restoring import undo

    return undo(request, thread.app.folders, backups)
