"""The subagent that does any self-contained job."""

from pathlib import Path

from ciri_core import Subagent, hookimpl


@hookimpl
def ciri_subagents() -> Subagent:
    return Subagent(
        name="general",
        description="Does one self-contained job: reads, edits and runs commands.",
        system_prompt=Path(__file__).with_name("prompt.md").read_text(encoding="utf-8"),
        aliases=["general-purpose"],
        handoff=False,
        source="built-in",
    )
