"""The tool with which an agent starts a batch."""

from typing import Any

from ciri_core import Context, tool


@tool(effects=(), family="delegation")
async def run_batch(
    context: Context,
    prompt: str,
    out: str,
    each: str = "",
    items: str = "",
    subagent_type: str = "general",
    answer_schema: dict[str, Any] | None = None,
    isolate: bool = False,
    check: str = "",
) -> str:
    """Run one job for many items: each file of the glob `each` (attached, and {{file}} in prompt and check), or each
    row of the table `items` ({{column}}). Writes a row for each to `out` (.csv, .xlsx, .jsonl). Returns counts."""
    from .starting import for_agent

    plan = {"prompt": prompt, "agent": subagent_type, "schema": answer_schema or None, "check": check or None}
    return await for_agent(context, {**plan, "isolate": isolate, "out": out}, each, items)
