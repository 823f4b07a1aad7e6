"""ANALYZE: an explorer for each memory file, side by side."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ciri_core import Context
from ciri_harness import AGENT_MD_LIMIT

from .delegating import answer_of, explorer, prompt
from .edits import Edits
from .memory import FILES, INDEX, dead_paths, read_memory
from .project import workspace_files
from .record import Record
from .request import focus_of

_INDEX_WORDS = 300
_OTHER_WORDS = 600
# The user's edits need the rest.
_LONGEST_INDEX = 0.75 * AGENT_MD_LIMIT
_LIST_HEADING = "## More memory"
_LIST_SECTION = re.compile(rf"^{_LIST_HEADING}$.*?(?=^## |\Z)", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"^#+ ", re.MULTILINE)
_UNCHANGED = re.compile(r"^\W*UNCHANGED\W*$", re.MULTILINE)


async def analyze(context: Context, earlier: Mapping[str, Any]) -> dict[str, Any]:
    audit = earlier["audit"]
    last = Record.read(context.app)
    files = await workspace_files(context)
    studies = [_study(context, name, last, audit["summary"], files) for name in audit["stale"]]
    # Every explorer ends before a failure is raised, so that resuming repeats none of their work.
    outcomes = await asyncio.gather(*studies, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return {"memory": dict(zip(audit["stale"], outcomes, strict=True))}


async def _study(context: Context, name: str, last: Record, audit: str, files: Sequence[str]) -> str:
    """The file's new text, without the user's edits."""
    current = read_memory(context.app, name)
    edits = last.edits(name, current)
    brief = _brief(context, name, audit, edits)

    async def explore(key: str, job: str, old_text: str) -> str:
        receipt = await context.delegate(explorer(context), job, key=key, name=name)
        text = _file_in(answer_of(receipt, f"the explorer for {name}"), old_text)
        if name == INDEX:
            text = _with_list_of_files(text)
        return edits.without(text)

    job = brief
    if current.strip():
        job += "\n\n" + prompt("revise").format(text=current)
    text = await explore(name, job, current)
    if faults := _faults(name, text, context.app.folders.root, files):
        draft = edits.applied_to(text)
        job = brief + "\n\n" + prompt("mend").format(text=draft, faults=" ".join(faults))
        text = await explore(f"{name} again", job, draft)
    return text


def _brief(context: Context, name: str, audit: str, edits: Edits) -> str:
    job = prompt("explorer").format(
        name=name,
        root=context.app.folders.root,
        about=FILES[name],
        others=", ".join(other for other in FILES if other != name),
        words=_INDEX_WORDS if name == INDEX else _OTHER_WORDS,
    )
    parts = [job, f"An audit found:\n{audit}"]
    if focus := focus_of(context):
        parts.append(f"The user wants most attention on: {focus}")
    if edits.added:
        parts.append("\n".join(["The user wrote these lines. Leave them exactly as they are:", *edits.added]))
    if edits.removed:
        parts.append("The user has deleted lines from it on purpose, so add only what the audit's changes call for.")
    return "\n\n".join(parts)


def _file_in(reply: str, old_text: str) -> str:
    """The Markdown in a reply, without any chat or fence around it. Chat alone never replaces a file."""
    heading = _HEADING.search(reply)
    if old_text.strip() and (not heading or _UNCHANGED.search(reply)):
        return old_text
    if not heading:
        return reply
    preamble, text = reply[: heading.start()], reply[heading.start() :]
    if preamble.count("```") % 2:
        return text.rsplit("```", 1)[0]
    return text


def _with_list_of_files(index: str) -> str:
    entries = [f"- `.ciri/memory/{name}`: {about}" for name, about in FILES.items() if name != INDEX]
    return "\n".join([_LIST_SECTION.sub("", index), _LIST_HEADING, *entries])


def _faults(name: str, text: str, root: Path, files: Sequence[str]) -> list[str]:
    faults = []
    if dead := dead_paths(text, root, files):
        faults.append(f"These paths do not exist, so correct them or take them out of backticks: {', '.join(dead)}.")
    if name == INDEX and len(text.encode()) > _LONGEST_INDEX:
        faults.append(f"It is too long for every prompt; cut it to {_INDEX_WORDS} words.")
    return faults
