"""The `toolkits` setting, and the parts of a project that hold toolkits and so need trust."""

import hashlib
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ciri_core import App, Setting, TrustPart, source_files

# Each entry is checked when it is read, so that a broken one costs only itself.
TOOLKITS = Setting(
    "toolkits", dict[str, Any], {}, "MCP servers by name. Also spelt `mcpServers`.", also_spelt="mcpServers"
)


def trust_parts(app: App) -> Iterator[TrustPart]:
    if (file := app.folders.root / ".mcp.json").is_file():
        yield TrustPart(file.name, _digest(file), partial(file.read_text, errors="replace"))
    for toolkit in sorted(app.folders.project.glob("toolkits/*/")):
        names = [file.relative_to(toolkit) for file in source_files(toolkit)]
        content = b"\0".join(os.fsencode(name) + b"\0" + _digest(toolkit / name) for name in names)
        yield TrustPart(f"toolkits/{toolkit.name}", content, partial(_describe, names))


def _describe(files: list[Path]) -> str:
    return "Runs this code: " + ", ".join(map(str, files))


def _digest(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
