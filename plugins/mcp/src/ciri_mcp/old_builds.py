"""ciri 0.1 ran each server in its build, in the cache, so that is where its data was left."""

import filecmp
import json
import shutil
import tomllib
from pathlib import Path

from ciri_core import App, source_files

from .definitions import Folder
from .folders import sources


def copy_data(app: App, source: Folder, target: Path) -> None:
    """Copies what was written in the toolkit's old build after its source was put there. The build stays."""
    builds = app.folders.cache / "toolkits" / "builds"
    build = builds / source.digest
    if not build.is_dir():
        # Each start touched the marker. The builds were named only by the digest of their source.
        markers = sorted(builds.glob(f"{'?' * len(source.digest)}.built"), key=_changed, reverse=True)
        build = next((old for marker in markers if _is_earlier_version(old := marker.with_suffix(""), source)), build)
    signs = [build / ".venv/pyvenv.cfg", build / "node_modules/.package-lock.json", build / source.manifest]
    copied = next((_changed(sign) for sign in signs if sign.exists()), 0)
    for file in source_files(build):
        if _changed(file) > copied:
            copy = target / file.relative_to(build)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy)


def _is_earlier_version(build: Path, source: Folder) -> bool:
    """Whether it is of the same package, and was copied from a file that this folder still has."""
    if _package_name(build / source.manifest) != _package_name(source.path / source.manifest):
        return False
    pairs = ((file, build / name) for name, file in sources(source.path).items() if (build / name).is_file())
    return any(_changed(file) <= _changed(copy) and filecmp.cmp(file, copy, shallow=False) for file, copy in pairs)


def _package_name(manifest: Path) -> object:
    try:
        text = manifest.read_text(encoding="utf-8-sig")
        return (json.loads(text) if manifest.suffix == ".json" else tomllib.loads(text)["project"]).get("name")
    except (OSError, ValueError, KeyError):
        return None


def _changed(file: Path) -> int:
    return file.stat().st_mtime_ns
