"""VERIFY: whether the harness is sound. It calls no model."""

import asyncio
from collections.abc import Mapping
from typing import Any

from ciri_core import Check, CiriError, Context
from ciri_harness import AGENT_MD_LIMIT

from .audit import broken, workspace_files
from .memory import FILES, INDEX, dead_paths
from .record import read_memory


async def verify(context: Context, earlier: Mapping[str, Any]) -> str:
    app, files = context.app, await workspace_files(context)
    memory = {name: read_memory(app, name) for name in FILES}
    size = len(memory[INDEX].encode())
    faults = {
        "The memory files exist": [f"{name} is missing or empty" for name, text in memory.items() if not text.strip()],
        "Everything loads": [*broken(app), *await _broken_toolkits(context)],
        "The paths that the memory names exist": [
            f"{name}:{line} names {path}"
            for name, text in memory.items()
            for path, line in dead_paths(text, app.folders.root, files).items()
        ],
        f"{INDEX} is short enough for every prompt": (
            [f"it has {size:,} bytes, and the most is {AGENT_MD_LIMIT:,}"] if size > AGENT_MD_LIMIT else []
        ),
    }
    if earlier.get("plan", {}).get("builds"):
        faults["What was planned was built"] = [f"the {what} was not" for what in earlier["build"]["missing"]]

    lines = (f"- ✗ {claim}: {'; '.join(found)}" if found else f"- ✓ {claim}" for claim, found in faults.items())
    if any(faults.values()):
        raise CiriError("\n".join(lines))
    return "\n".join(lines)


async def _broken_toolkits(context: Context) -> list[str]:
    """By the checks that the MCP plugin gives `ciri doctor`."""
    checks: list[Check] = context.app.plugins.collect("ciri_checks", app=context.app)
    toolkits = [check for check in checks if check.name.startswith("toolkit")]
    findings = await asyncio.gather(*(check.run(context.thread) for check in toolkits))
    return [
        f"{c.name}: {found.detail}" for c, found in zip(toolkits, findings, strict=True) if found.status == "failed"
    ]
