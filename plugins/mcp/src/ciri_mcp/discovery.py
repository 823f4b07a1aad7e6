"""Finds the toolkits in settings, both harnesses and `.mcp.json`. Nothing here starts one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ciri_core import App, UsageError, read_json

from .definitions import Toolkit
from .names import toolkit_name
from .trust import TOOLKITS


def find_toolkits(app: App) -> list[Toolkit]:
    """All of them, usable or not, in order of precedence."""
    core, project = app.folders.core, app.folders.project
    found = [
        *_in_settings(app),
        *_in_folders(app, core, "core"),
        *(_in_folders(app, project, "project") if project != core else ()),
        *_in_mcp_json(app),
    ]
    winners: dict[str, Toolkit] = {}
    for index, toolkit in enumerate(found):
        if toolkit.state != "untrusted" and (winner := winners.setdefault(toolkit.name, toolkit)) is not toolkit:
            found[index] = replace(toolkit, server=None, state="hidden", problem=f"{winner.path} has the same name")
    return found


def _in_settings(app: App) -> Iterator[Toolkit]:
    core, project = app.folders.core / "settings.json", app.folders.project / "settings.json"
    own = _entries_of(project) if project != core else {}
    trusted = TOOLKITS.key in app.trust.settings
    for key, written in app.setting(TOOLKITS).items():
        if trusted and key in own:
            yield _from_entry(app, Toolkit(toolkit_name(key), "project", project), key, written)
        else:
            yield _from_entry(app, Toolkit(toolkit_name(key), "core", core), key, written)
    if not trusted:
        yield from (_untrusted(key, project) for key in own)


def _in_mcp_json(app: App) -> Iterator[Toolkit]:
    file, trusted = app.folders.root / ".mcp.json", app.trust.covers(".mcp.json")
    try:
        entries = _entries_of(file)
        if not entries and (keys := set(read_json(file)) - {"mcpServers", "toolkits", "$schema"}):
            raise UsageError(f'{file}:1: its servers must be under "mcpServers", not {", ".join(sorted(keys))}')
    except UsageError as error:
        yield Toolkit(file.name, "project", file, state="broken" if trusted else "untrusted", problem=str(error))
        return
    for key, written in entries.items():
        toolkit = Toolkit(toolkit_name(key), "project", file)
        yield _from_entry(app, toolkit, key, written) if trusted else _untrusted(key, file)


def _in_folders(app: App, harness: Path, source: Literal["core", "project"]) -> Iterator[Toolkit]:
    for path in sorted(harness.glob("toolkits/[!.]*/")):
        if source == "project" and not app.trust.covers(f"toolkits/{path.name}"):
            yield _untrusted(path.name, path)
            continue
        from .folders import read_folder

        toolkit = Toolkit(toolkit_name(path.name), source, path)
        try:
            yield replace(toolkit, server=read_folder(app, path))
        except (UsageError, OSError) as error:
            yield replace(toolkit, state="broken", problem=str(error))


def _entries_of(file: Path) -> dict[str, Any]:
    data = read_json(file)
    entries: dict[str, Any] = {}
    for spelling in ("mcpServers", "toolkits"):
        if not isinstance(section := data.get(spelling, {}), Mapping):
            raise UsageError(f'{file}:1: "{spelling}" must be an object of servers by name')
        entries.update(section)
    return entries


def _from_entry(app: App, toolkit: Toolkit, key: str, written: Any) -> Toolkit:
    from .entries import read_entry

    return read_entry(app, toolkit, key, written)


def _untrusted(key: str, path: Path) -> Toolkit:
    return Toolkit(toolkit_name(key), "project", path, state="untrusted", problem="run `ciri trust` to use it")
