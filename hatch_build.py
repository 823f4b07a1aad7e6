"""Gives the bundle the dependencies and entry points of every package that it holds.

The members are unpublished, so naming them as dependencies would send pip to an index for them.
"""

import tomllib
from pathlib import Path

from hatchling.metadata.plugin.interface import MetadataHookInterface


class BundleMetadata(MetadataHookInterface):
    def update(self, metadata: dict) -> None:
        root = Path(self.root)
        patterns = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["uv"]["workspace"]["members"]
        files = [file for pattern in patterns for file in sorted(root.glob(f"{pattern}/pyproject.toml"))]
        members = [tomllib.loads(file.read_text())["project"] for file in files]

        metadata["dependencies"] = sorted({need for member in members for need in member["dependencies"]})
        for member in members:
            for table in ("scripts", "optional-dependencies"):
                metadata.setdefault(table, {}).update(member.get(table, {}))
            for group, entries in member.get("entry-points", {}).items():
                metadata.setdefault("entry-points", {}).setdefault(group, {}).update(entries)
