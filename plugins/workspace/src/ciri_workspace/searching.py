"""`ls`, `glob` and `grep`. They leave out what is off limits, and follow no link that they come across."""

import asyncio
import os
import re
import shutil
import sysconfig
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ciri_core import Action, Context, ToolError, spawn, tool

from .common import counted, existing, fitting, room, shown
from .guards import Guards, left_out
from .paths import matching, repository_of

_MOST_SHOWN = 200
_MOST_GATHERED = 20_000
_SECONDS_TO_SEARCH = 60
_DEFINITION = re.compile(
    r"\s*((export|pub|public|async|static|default)\s+)*(def|class|fn|func|function|struct|enum|interface|trait|type)\s"
    r"|((export|const|#define)\s+)*[A-Z_][A-Z0-9_]+\s*[:=]"
)
_SECONDARY = re.compile(r"(^|[/_.])(tests?|spec|docs?|examples?|vendor|changelog|changes|lock|min)([/_.]|$)", re.I)


class _Hit(NamedTuple):
    file: str
    line: int
    text: str


def _reads(context: Context, path: str, **_: object) -> list[Action]:
    return [Action("read", path=context.path(path))]


@tool(effects={"read"}, actions=_reads)
async def ls(context: Context, path: str = ".") -> str:
    """List a folder."""
    folder, guards = existing(context, path), Guards(context)
    if folder.is_file():
        return f"{shown(context, folder)} is a file of {counted(folder.stat().st_size, 'byte')}."

    entries = await asyncio.to_thread(lambda: {Path(entry): entry.is_dir() for entry in os.scandir(folder)})
    hidden = {path for path in entries if path in guards.unreadable}
    names = sorted(os.fsencode(p.name).decode(errors="replace") + "/" * entries[p] for p in entries.keys() - hidden)
    listing = _listing(context, names, "Use glob to see others.", most=1000)
    return _joined(listing, *_guarded_notes(context, guards, sorted(hidden))) or "The folder is empty."


def _glob_start(context: Context, pattern: str, path: str) -> tuple[Path, str]:
    """Where the search starts, and the rest of the pattern: its leading plain folders count as part of the path."""
    plain = re.match(r"([^*?\[{/]*/)*", pattern)
    assert plain
    start = context.path(plain[0]) if plain[0].startswith(("/", "~/")) else context.path(path) / plain[0]
    return start, f"/{pattern[plain.end() :] or '*'}" if plain[0] else pattern


def _glob_reads(context: Context, pattern: str, path: str) -> list[Action]:
    return [Action("read", path=_glob_start(context, pattern, path)[0])]


@tool(effects={"read"}, actions=_glob_reads)
async def glob(context: Context, pattern: str, path: str = ".") -> str:
    """Find files by name, like *.py or src/**/*.{ts,tsx}. Skips what git ignores."""
    start, rest = _glob_start(context, pattern, path)
    existing(context, path)
    if not start.is_dir():
        return f"No files match: {shown(context, start.resolve())} is not a folder."
    folder = existing(context, str(start))
    found, note = await _ripgrep(context, folder, wanted := _matcher(rest, folder), "--files")
    names = sorted((hit.file for hit in found), key=lambda name: (name.count("/"), name))
    listing = _listing(context, names, "Narrow the pattern.")
    return _joined(listing or "No files match.", note, *await _passed_over(context, folder, wanted))


@tool(effects={"read"}, actions=_reads)
async def grep(context: Context, pattern: str, path: str = ".", glob: str = "") -> str:
    """Search files' text with a regex; (?i) ignores case. glob limits the files. Skips what git ignores."""
    start = existing(context, path)
    options = ["--line-number", "--with-filename", "--crlf", "--max-columns=300", "--max-columns-preview"]
    # ripgrep's own --glob would bring ignored files back. A file type does not, and spares reading the rest.
    if re.fullmatch(r"[\w.*?-]+", name := glob.rpartition("/")[2]):
        options += [f"--type-add=wanted:{name}", "--type=wanted"]
    wanted = _matcher(glob or "*", start, context.workspace.cwd)
    hits, note = await _ripgrep(context, start, wanted, *options, f"--regexp={pattern}")
    hits.sort(key=lambda hit: (bool(_SECONDARY.search(hit.file)), not _DEFINITION.match(hit.text), hit))
    busiest = ", ".join(f"{file} ({count})" for file, count in Counter(hit.file for hit in hits).most_common(3))
    lines = [f"{hit.file}:{hit.line}:{hit.text}" for hit in hits]
    listing = _listing(context, lines, f"Narrow the search. Most are in {busiest[:300]}.")
    return _joined(_joined(listing, note) or "No matches.", *await _passed_over(context, start, wanted))


async def _passed_over(context: Context, start: Path, wanted: Callable[[str], bool]) -> list[str]:
    """Notes on what was off limits. They are the same whether or not it holds a match, or they would give that away."""
    guards = Guards(context)
    found = [*guards.private, *await asyncio.to_thread(matching, guards.ruled["read"].globs)]
    hidden = {path for path in found if path.is_relative_to(start) and (path.is_dir() or wanted(str(path)))}
    return _guarded_notes(context, guards, sorted(hidden))


def _guarded_notes(context: Context, guards: Guards, hidden: Sequence[Path]) -> list[str]:
    private = [path for path in hidden if guards.is_private(path)]
    ruled = len(hidden) - len(private)
    return [left_out(context, private), f"[The user's rules left out {counted(ruled, 'path')}.]" if ruled else ""]


def _joined(*parts: str) -> str:
    return "\n".join(filter(None, parts))


def _listing(context: Context, lines: Sequence[str], advice: str, most: int = _MOST_SHOWN) -> str:
    kept = fitting(lines[:most], room(context))
    return "\n".join(kept if len(kept) == len(lines) else [*kept, f"[{len(lines) - len(kept):,} more. {advice}]"])


def _matcher(pattern: str, *bases: Path) -> Callable[[str], bool]:
    """Tests absolute paths. As in .gitignore, a pattern without a slash matches a name at any depth."""
    from wcmatch import glob as wildcards

    if pattern == "*":
        return lambda _: True
    negated, pattern = pattern.startswith("!"), pattern.removeprefix("!").removeprefix("./")
    pattern = pattern.lstrip("/") if "/" in pattern else f"**/{pattern}"
    # Brackets may also be part of a name, as in a web framework's `app/[id]/page.tsx`.
    readings = {pattern, pattern.replace("[", r"\[")}
    patterns = [f"{wildcards.escape(str(base).rstrip('/'))}/{reading}" for base in bases for reading in readings]
    patterns += [f"/{reading}" for reading in readings if reading.startswith("**/")]
    compiled = wildcards.compile(patterns, flags=wildcards.GLOBSTAR | wildcards.BRACE | wildcards.DOTGLOB)
    return lambda path: compiled.match(path) != negated


async def _ripgrep(
    context: Context, start: Path, wanted: Callable[[str], bool], *options: str
) -> tuple[list[_Hit], str]:
    """What it finds, and a note if it had to be stopped."""
    hidden, pipe, listing = context.off_limits("read"), asyncio.subprocess.PIPE, "--files" in options
    command = [ripgrep(), "--no-config", "--no-messages", "--no-ignore-messages", "--null"]
    # With this, ripgrep also obeys a .gitignore above the repository, such as the `*` of one kept for dotfiles.
    if not repository_of(start):
        command.append("--no-require-git")
    command += ["--hidden", "--glob=!.git", *options, "--", str(start)]
    hits: list[_Hit] = []
    last, name = b"", ""
    try:
        async with (
            asyncio.timeout(_SECONDS_TO_SEARCH),
            spawn(*command, stdout=pipe, stderr=pipe, env=context.app.command_env()) as process,
        ):
            assert process.stdout and process.stderr
            while len(hits) < _MOST_GATHERED:
                try:
                    file = (await process.stdout.readuntil(b"\0"))[:-1]
                except asyncio.IncompleteReadError as end:
                    if problem := await process.stderr.read():
                        raise ToolError(problem.decode(errors="replace").removeprefix("rg: ").strip()) from None
                    return (
                        hits,
                        "[It is a binary file, and matches.]" if b"binary file matches" in end.partial else "",
                    )
                number, _, text = (b"0" if listing else await process.stdout.readline()).partition(b":")
                if file != last:
                    # A warning about a binary file has no NUL, and so arrives in front of the next name.
                    last, path = file, Path(os.fsdecode(file[max(file.rfind(b"\n" + bytes(start)) + 1, 0) :]))
                    name = shown(context, path) if wanted(str(path)) and path not in hidden else ""
                if name:
                    hits.append(_Hit(name, int(number), text.decode(errors="replace").rstrip()))
    except TimeoutError:
        return hits, f"[The search was stopped after {_SECONDS_TO_SEARCH} s. Narrow the path.]"
    return hits, f"[The search was stopped at {_MOST_GATHERED:,} results.]"


def ripgrep() -> str:
    """The program from the wheel, whose folder is not on the PATH when ciri was installed as a tool."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = [*(sysconfig.get_path("scripts", scheme) for scheme in schemes), *os.get_exec_path()]
    if not (program := shutil.which("rg", path=os.pathsep.join(filter(os.path.isabs, folders)))):
        raise ToolError("ripgrep (rg) is not installed.")
    return program
