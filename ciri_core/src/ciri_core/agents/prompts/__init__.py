"""The kernel's own prompts."""

from functools import cache
from pathlib import Path


@cache
def read_prompt(name: str) -> str:
    return Path(__file__).with_name(f"{name}.md").read_text(encoding="utf-8").strip()
