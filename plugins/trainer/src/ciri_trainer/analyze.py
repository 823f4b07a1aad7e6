"""ANALYZE: an explorer for each memory file, side by side."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ciri_core import CiriError, Context, LimitReached, Receipt
from ciri_harness import AGENT_MD_LIMIT

from .audit import workspace_files
from .memory import FILES, INDEX, Edits, dead_paths
from .record import Record, focus_of, read_memory

_UNCHANGED = "UNCHANGED"
_INDEX = "\n".join(
    ["## More memory", *(f"- `.ciri/memory/{name}`: {about}" for name, about in FILES.items() if name != INDEX)]
)


async def analyze(context: Context, earlier: Mapping[str, Any]) -> dict[str, Any]:
    audit, files, last = earlier["audit"], await workspace_files(context), Record.read(context.app)
    # Every explorer ends before a failure is raised, so that resuming repeats none of their work.
    studies = (_study(context, name, last.generated.get(name, ""), audit["summary"], files) for name in audit["stale"])
    texts = await asyncio.gather(*studies, return_exceptions=True)
    if failure := next((text for text in texts if isinstance(text, BaseException)), None):
        raise failure
    return {"memory": dict(zip(audit["stale"], texts, strict=True))}


def prompt(name: str) -> str:
    return (Path(__file__).with_name("prompts") / f"{name}.md").read_text(encoding="utf-8").strip()


def answer_of(receipt: Receipt, job: str) -> str:
    if receipt.status != "completed":
        raise (LimitReached if receipt.status == "limit" else CiriError)(f"{job} did not finish: {receipt.reason}")
    return receipt.text


async def _study(context: Context, name: str, previous: str, audit: str, files: Sequence[str]) -> str:
    """The file's new text, without the user's edits."""
    edits, root = Edits(previous, read_memory(context.app, name)), context.app.folders.root
    previous = previous.partition(_INDEX)[0].strip()
    parts = [
        prompt("explorer").format(name=name, about=FILES[name], words=300 if name == INDEX else 600, root=root),
        f"An audit found:\n{audit}",
    ]
    if focus := focus_of(context).text:
        parts.append(f"The user wants most attention on: {focus}")
    if edits.added:
        blocks = "\n".join(line for _, block in edits.added for line in block)
        parts.append(
            f"The user wrote these lines in it. They are kept for you; do not repeat or contradict them:\n{blocks}"
        )

    async def write(key: str, ending: str, fallback: str) -> str:
        receipt = await context.delegate("explore", "\n\n".join([*parts, ending]).strip(), key=key, name=name)
        text = answer_of(receipt, f"The explorer for {name}").strip()
        if fenced := re.fullmatch(r"(?s)```(?:markdown|md)?\n(.*)\n```", text):
            text = fenced[1]
        return fallback if fallback and text.strip("`*.") == _UNCHANGED else text

    revision = (
        f"Check it against what changed, and mend only what is wrong or missing. If nothing is, reply {_UNCHANGED}."
    )
    text = await write(
        name, f"<file>\n{previous}\n</file>\n\nThat is the file now. {revision}" * bool(previous), previous
    )
    if faults := _faults(name, text, root, files):
        text = await write(
            f"{name} again", f"<file>\n{text}\n</file>\n\nThat is a draft. Reply with it mended. {faults}", text
        )
    return edits.without(f"{text}\n\n{_INDEX}\n" if name == INDEX else f"{text}\n")


def _faults(name: str, text: str, root: Path, files: Sequence[str]) -> str:
    faults = []
    if dead := dead_paths(text, root, files):
        faults.append(f"These paths do not exist, so correct them or take them out of backticks: {', '.join(dead)}.")
    if name == INDEX and len(text.encode()) > AGENT_MD_LIMIT * 0.7:  # The index and the user's edits need the rest.
        faults.append("It is too long for every prompt; cut it to 300 words.")
    return " ".join(faults)
