"""What the user has agreed to for one project. It is kept in the core harness, where the project cannot write."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from .folders import Folders, write_atomically
from .settings import read_env, read_json

_GENERATED = {".git", ".venv", "node_modules", "__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache"}


def source_files(folder: Path) -> list[Path]:
    """A folder's regular files, in order, without installed or generated ones.

    Trust in a toolkit covers exactly these, so nothing else in its folder may be run.
    """
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = set(folders) - _GENERATED
        found += (path for name in files if (path := Path(parent, name)).is_file())
    return sorted(found)


class Trust:
    """Trust is given part by part: `settings.json`, `.env`, `.mcp.json` and each `toolkits/NAME`.

    It holds for the content that the user saw, so a part that changes needs it again.
    """

    def __init__(self, folders: Folders, loose_settings: Mapping[str, Any]) -> None:
        self._folders, self._loose_settings = folders, loose_settings
        self._file = folders.core / "projects" / f"{_digest([os.fsencode(folders.root)])[:24]}.json"
        self._kept = read_json(self._file)

    def covers(self, part: str) -> bool:
        return part in self._parts and self._parts[part] in self._kept.get("trusted", {}).get(part, ())

    @property
    def pending(self) -> dict[str, str]:
        """The parts that are ignored for want of trust, each with what to show the user."""
        return {part: self._describe(part) for part in self._ignored}

    def grant(self, *parts: str) -> None:
        """Trusts these parts, or all, as they were when the settings were last read."""
        trusted = read_json(self._file).get("trusted", {})
        for part in parts or self._parts:
            # Earlier versions stay trusted, for `ciri undo` and for switching branches.
            trusted[part] = sorted({*trusted.get(part, ()), self._parts[part]})
        self._keep(trusted=trusted)

    def revoke(self) -> None:
        """Forgets all trust in this project, and the rules kept by "always"."""
        self._keep(trusted={}, always=[])

    @property
    def _ignored(self) -> list[str]:
        return [part for part in self._parts if not self.covers(part)]

    @property
    def _always(self) -> list[str]:
        """The rules that the user chose to keep for this project."""
        return list(self._kept.get("always", ()))

    def _keep_always(self, rules: Iterable[str]) -> None:
        self._keep(always=sorted({*read_json(self._file).get("always", ()), *rules}))

    def _keep(self, **values: Any) -> None:
        self._kept = {**read_json(self._file), "format": 1, "project": str(self._folders.root), **values}
        write_atomically(self._file, json.dumps(self._kept, indent=2).encode())

    @cached_property
    def _parts(self) -> dict[str, str]:
        """The digest of each part that the project has."""
        project, parts = self._folders.project, {}
        if self._loose_settings:
            parts["settings.json"] = _digest([json.dumps(self._loose_settings, sort_keys=True).encode()])
        for file in (project / ".env", self._folders.root / ".mcp.json"):
            if file.is_file():
                parts[file.name] = _digest([_content(file)])
        for toolkit in sorted(project.glob("toolkits/*/")):
            files = ((os.fsencode(file.relative_to(toolkit)), _content(file)) for file in source_files(toolkit))
            parts[f"toolkits/{toolkit.name}"] = _digest(piece for pair in files for piece in pair)
        return parts

    def _describe(self, part: str) -> str:
        if part == "settings.json":
            return json.dumps(self._loose_settings, indent=2, ensure_ascii=False)
        if part == ".env":
            values = read_env(self._folders.project / part)
            return "\n".join(
                f"{name}={value if name.endswith(('URL', 'BASE')) else '…'}" for name, value in values.items()
            )
        if part == ".mcp.json":
            return (self._folders.root / part).read_text(errors="replace")
        toolkit = self._folders.project / part
        return "Runs this code: " + ", ".join(str(file.relative_to(toolkit)) for file in source_files(toolkit))


def _content(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def _digest(pieces: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(pieces)).hexdigest()
