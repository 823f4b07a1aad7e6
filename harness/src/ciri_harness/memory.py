"""What every agent is told about the user and the project."""

from collections.abc import Iterator
from pathlib import Path

from ciri_core import Context, Problem

from .files import BadFile, Place, decode, distinct, entries, read_start, walk

#: The most of a harness's memory/AGENT.md that reaches a prompt, in bytes.
AGENT_MD_LIMIT = 8_000
# AGENTS.md is written for other programs too, which take more.
_AGENTS_MD_LIMIT = 32_000
_MOST_NAMED = 50


def memory_text(context: Context) -> str:
    """Both harnesses' AGENT.md and the project's instructions, then the names of the other files."""
    app, folders = context.app, context.app.folders
    places = [Place("core", folders.core / "memory", False), Place("project", folders.project / "memory", True)]
    files: list[tuple[Place, Path, int]] = []
    others: list[str] = []
    for place in distinct(places):
        for path in walk(app, place, (".md",), deep=False):
            if isinstance(path, Problem):
                app.warn(str(path))
            elif path.name.lower() == "agent.md":
                files.append((place, path, AGENT_MD_LIMIT))
            else:
                others.append(_as_tools_take_it(context, path))
    files += (
        (Place("project", folders.root, folders.is_project), path, _AGENTS_MD_LIMIT)
        for path in _instructions(folders.root)
    )

    parts = []
    for place, path, limit in files:
        try:
            if text := _read(context, place, path, limit):
                parts.append(f'<memory file="{_as_tools_take_it(context, path)}">\n{text}\n</memory>')
        except BadFile as error:
            app.warn(str(error.problem(path)))
    if others:
        more = f", and {len(others) - _MOST_NAMED} more beside them" if len(others) > _MOST_NAMED else ""
        parts.append(f"More memory, to read when it bears on the work: {', '.join(others[:_MOST_NAMED])}{more}")
    return "\n\n".join(parts)


def _instructions(root: Path) -> Iterator[Path]:
    try:
        names = {entry.name.lower(): entry.name for entry in reversed(entries(root))}
    except BadFile:
        return
    if name := names.get("agents.md") or names.get("claude.md"):
        yield root / name


def _read(context: Context, place: Place, path: Path, limit: int) -> str:
    real = place.follow(context.app, path)
    if real != path and real in context.off_limits("read"):
        raise BadFile(f"it leads to {real}, which a rule keeps from agents. Remove the link")
    if len(data := read_start(real, limit + 1)) <= limit:
        return decode(data).strip()
    context.app.warn(
        f"{path} is over {limit:,} bytes, so agents are given only its start. Move details to other files."
    )
    start = decode(data[:limit], errors="ignore")
    whole_lines = start.rpartition("\n")[0] or start
    return f"{whole_lines}\n[The file goes on. Read the rest if you need it.]"


def _as_tools_take_it(context: Context, path: Path) -> str:
    cwd = context.workspace.cwd
    return str(path.relative_to(cwd) if path.is_relative_to(cwd) else path)
