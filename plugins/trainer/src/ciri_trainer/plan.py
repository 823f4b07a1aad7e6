"""PLAN: the memory's new text, and the specialists worth building."""

import difflib
import json
from collections.abc import Mapping
from typing import Any

from ciri_core import Context, Subagent, one_line

from .analyze import answer_of, prompt
from .audit import registered
from .memory import FILES, Edits
from .record import Record, focus_of, read_memory

_KINDS = ("skill", "subagent", "toolkit")
_TEXT = {"type": "string", "minLength": 1}


async def plan(context: Context, earlier: Mapping[str, Any]) -> dict[str, Any]:
    last, generated = Record.read(context.app), earlier["analyze"]["memory"]
    lines: list[str] = []
    diffs: list[str] = []
    memory: dict[str, str] = {}
    for name, text in generated.items():
        current = read_memory(context.app, name)
        if current.strip() and text == last.generated.get(name):
            continue
        edits = Edits(last.generated.get(name, ""), current)
        memory[name] = edits.applied_to(text)
        kept = ", keeping your edits" if edits.added or edits.removed else ""
        lines.append(f"- {'Update' if current else 'Write'} .ciri/memory/{name}{kept}")
        diffs += difflib.unified_diff(current.splitlines(), memory[name].splitlines(), name, name, lineterm="")

    builds, trouble = await _choose_builds(context, earlier, {**last.generated, **generated})
    lines += (f"- Build the {b['kind']} {one_line(b['name'], 64)}: {one_line(b['why'], 300)}" for b in builds)
    summary = "\n".join([*lines, *trouble]) or "- The memory still holds, and nothing is worth building."
    return {"summary": summary, "memory": memory, "diff": "\n".join(diffs), "builds": builds}


async def _choose_builds(
    context: Context, earlier: Mapping[str, Any], memory: Mapping[str, str]
) -> tuple[list[dict[str, str]], list[str]]:
    names = {agent.name for agent in context.subagents}
    if not (kinds := [kind for kind in _KINDS if f"{kind}_builder" in names]):
        return [], []
    build = {"kind": {"enum": kinds}, "name": _TEXT, "why": _TEXT, "brief": _TEXT}
    builds = {"type": "array", "maxItems": 3, "items": {"type": "object", "properties": build, "required": [*build]}}
    schema = {"type": "object", "properties": {"builds": builds}, "required": ["builds"]}

    focus = focus_of(context).text
    facts = [
        f"An audit found:\n{earlier['audit']['summary']}",
        *(result for result in earlier.values() if isinstance(result, str)),  # From other plugins' steps.
        f"The project already has: {', '.join(registered(context.app)[:200]) or 'no specialists'}",
        *(f"<memory file={name!r}>\n{memory[name]}</memory>" for name in FILES if name in memory),
        *([f"The user wants most attention on: {focus}"] if focus else []),
    ]
    planner = Subagent("planner", "", prompt("planner"), tools=[], source="built-in")
    receipt = await context.delegate(planner, "\n\n".join(facts), key="planner", schema=schema)
    if receipt.status == "failed":  # The memory is worth having all the same.
        return [], [f"- No specialists were planned: {receipt.reason}"]
    return json.loads(answer_of(receipt, "The planner"))["builds"], []
