"""AUDIT: what is here, what is new, and what the journal shows. It calls no model."""

import asyncio
import hashlib
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ciri_core import App, Context, one_line
from ciri_harness import list_files, list_skills

from .memory import FILES, dead_paths
from .record import Record, focus_of, read_memory

_MOST_FILES_TRACKED = 3000
_LARGEST_HASHED = 4 << 20
_RECENT_THREADS = 100
_REPEATS = 3
_MOST_SHOWN = 10


async def audit(context: Context, earlier: Mapping[str, Any]) -> dict[str, Any]:
    app, last, focus, now = context.app, Record.read(context.app), focus_of(context).text, time.time()
    files = await workspace_files(context)
    workspace = await asyncio.to_thread(_digests, app.folders.root, files)
    changed = sorted(name for name in workspace | last.workspace if workspace.get(name) != last.workspace.get(name))
    new = sorted(set(registered(app)) - set(last.registered))
    repeated, failed = _from_journal(context, since=last.at)

    everything = bool(changed or (focus and focus != last.focus))
    stale = [
        name
        for name in FILES
        if everything
        or name not in last.generated
        or not read_memory(app, name).strip()
        or dead_paths(last.generated[name], app.folders.root, files).keys()
        & dead_paths(read_memory(app, name), app.folders.root, files).keys()
    ]
    due = bool(stale or repeated or failed)
    notes = {
        "Changed since the last sync": changed if last.at else [],
        "Newly registered": new,
        "Broken": broken(app),
        "Asked repeatedly": repeated,
        "Failed": failed,
    }
    lines = [_shape(files), *(f"{label}: {_some(items)}" for label, items in notes.items() if items)]
    if not due:
        lines.append("Nothing has changed that the memory depends on.")
    summary = "\n".join(f"- {line}" for line in lines)
    return {"summary": summary, "due": due, "stale": stale, "at": now, "workspace": workspace}


async def workspace_files(context: Context) -> list[str]:
    """Without ciri's own, those that git ignores, and those that rules keep from agents."""
    folders, hidden = context.app.folders, context.off_limits("read")
    names, _ = await list_files(context.app, folders.root)
    paths = ((name, folders.root / name) for name in names if not name.startswith(".ciri/"))
    return [name for name, path in paths if path not in hidden and not path.is_relative_to(folders.core)]


def registered(app: App) -> list[str]:
    return sorted(
        [
            *(
                f"subagent {a.name}"
                for a in app.roster().subagents
                if a.path and a.path.is_relative_to(app.folders.root)
            ),
            *(f"skill {skill.name}" for skill in list_skills(app)[0] if skill.folder.is_relative_to(app.folders.root)),
            *(f"toolkit {folder.name}" for folder in app.folders.project.glob("toolkits/*/")),
        ]
    )


def broken(app: App) -> list[str]:
    plugins = [f"the plugin {plugin.name}: {plugin.error}" for plugin in app.plugins.installed if plugin.error]
    return [str(problem) for problem in (*app.roster().problems, *list_skills(app)[1]) if problem.fatal] + plugins


def _digests(root: Path, files: Sequence[str]) -> dict[str, str]:
    """By content, so that a fresh clone or a `touch` changes nothing."""
    digests: dict[str, Any] = {}
    for name in files:
        key = name if len(files) <= _MOST_FILES_TRACKED else "/".join(name.split("/")[:-1][:2]) + "/"
        try:
            with (root / name).open("rb") as file:
                content = file.read(_LARGEST_HASHED) + str(file.seek(0, 2)).encode()
        except OSError:
            continue
        digests.setdefault(key, hashlib.sha256()).update(name.encode(errors="replace") + content)
    return {key: digest.hexdigest()[:12] for key, digest in digests.items()}


def _from_journal(context: Context, since: float) -> tuple[list[str], list[str]]:
    """Kinds of request that keep coming, and requests that failed, where any is newer than the last sync."""
    threads = context.app.threads
    requests = [request for thread in threads.ids()[:_RECENT_THREADS] for request in threads.read(thread).requests]
    requests = [request for request in requests if request.specialist != context.agent.name]
    failed = [
        f"{one_line(request.text, 100)!r} ({one_line(request.reason, 100)})"
        for request in requests
        if request.status in ("failed", "limit") and request.started > since
    ]

    kinds: list[tuple[set[str], list[Any]]] = []
    # What a specialist already takes needs no other, and a word or two is a follow-up.
    for request in (request for request in requests if not request.specialist):
        if len(words := set(re.findall(r"[^\W\d_]{3,}", request.text[:500].casefold()))) >= 2:
            alike = next((members for kind, members in kinds if 2 * len(words & kind) >= len(words | kind)), None)
            alike.append(request) if alike else kinds.append((words, [request]))
    repeated = [
        f"{one_line(members[0].text, 150)!r} ({len(members)} times)"
        for _, members in sorted(kinds, key=lambda kind: -len(kind[1]))
        if len(members) >= _REPEATS and any(request.started > since for request in members)
    ]
    return repeated, failed


def _shape(files: Sequence[str]) -> str:
    kinds = Counter(Path(name).suffix.lower() or "other" for name in files).most_common(6)
    places = Counter(name.partition("/")[0] + "/" * ("/" in name) for name in files).most_common(25)
    counted = (f"{place} ({count})" if place.endswith("/") else place for place, count in places)
    return f"{len(files):,} files ({', '.join(f'{count} {kind}' for kind, count in kinds)}): {', '.join(counted)}"


def _some(items: Sequence[str]) -> str:
    return "; ".join(items[:_MOST_SHOWN]) + (f"; and {len(items) - _MOST_SHOWN} more" * (len(items) > _MOST_SHOWN))
