"""The subagent that reads and searches."""

from pathlib import Path

from ciri_core import Subagent, hookimpl


@hookimpl
def ciri_subagents() -> Subagent:
    return Subagent(
        name="explore",
        description="Reads and searches files to answer a question. Changes nothing.",
        system_prompt=Path(__file__).with_name("prompt.md").read_text(encoding="utf-8"),
        tools=["ls", "read_file", "glob", "grep", "execute"],
        read_only=True,
        handoff=False,
        source="built-in",
    )
