"""What a sync was asked for, and what the last one left in `.ciri/sync.json`."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import NamedTuple

from ciri_core import App, CiriError, Context, UsageError, read_json

_FORMAT = 1


class Focus(NamedTuple):
    text: str
    dry_run: bool


def focus_of(context: Context) -> Focus:
    words = context.request.removeprefix("/sync").split()
    return Focus(" ".join(word for word in words if word != "--dry-run"), "--dry-run" in words)


@dataclass
class Record:
    """It holds nothing private, so a team can commit it with the memory."""

    at: float = 0
    focus: str = ""
    #: A digest of each file, or of each folder in a large project.
    workspace: dict[str, str] = field(default_factory=dict)
    #: The project's subagents, skills and toolkits.
    registered: list[str] = field(default_factory=list)
    #: Each memory file without the user's edits. Whatever differs from this is theirs.
    generated: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, app: App) -> "Record":
        path = _inside_project(app, "sync.json")
        try:
            data = read_json(path)
        except UsageError as error:
            raise CiriError(f"{error}. Delete it to start afresh; the memory files are kept.") from None
        if data.get("format", _FORMAT) != _FORMAT:
            raise CiriError(f"{path} was written by a newer ciri. Upgrade ciri.")
        return cls(**{item.name: data[item.name] for item in fields(cls) if item.name in data})

    def write(self, context: Context) -> None:
        text = json.dumps({"format": _FORMAT, **asdict(self)}, indent=1) + "\n"
        context.write(_inside_project(context.app, "sync.json"), text.encode())


def memory_folder(app: App) -> Path:
    return _inside_project(app, "memory")


def read_memory(app: App, name: str) -> str:
    path = _inside_project(app, f"memory/{name}")
    try:
        return path.read_text(encoding="utf-8-sig") if path.is_file() else ""
    except UnicodeError:
        raise CiriError(f"{path} is not UTF-8 text. Save it as that, so that your edits can be kept.") from None


def _inside_project(app: App, name: str) -> Path:
    """A stranger's link must not make a sync read or write somewhere else."""
    path = app.folders.project / name
    if path.resolve() != path:
        raise CiriError(f"{path} is a link, or is behind one. A sync works only on real files.")
    return path
