"""A pytest plugin for a draft's own environment. It adds the name of each tool that answers to a file."""

from __future__ import annotations

import functools
import importlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

_CALLERS = (
    ("mcp", "ClientSession"),
    ("fastmcp", "FastMCP"),
    ("mcp.server.mcpserver", "MCPServer"),
    ("mcp.server.fastmcp", "FastMCP"),
)


def pytest_configure() -> None:
    record = Path(os.environ["CIRI_TOOL_CALLS"])
    _watch_json(record)
    for module, name in _CALLERS:
        with suppress(ImportError, AttributeError):
            _watch_calls(getattr(importlib.import_module(module), name), record)


def _watch_calls(owner: Any, record: Path) -> None:
    original = owner.call_tool

    @functools.wraps(original)
    async def call_tool(self: Any, name: str, *arguments: Any, **options: Any) -> Any:
        result = await original(self, name, *arguments, **options)
        if not getattr(result, "is_error" if hasattr(result, "is_error") else "isError", False):
            _note(record, name)
        return result

    owner.call_tool = call_tool


def _watch_json(record: Path) -> None:
    """For tests that speak the protocol themselves."""
    dumps, loads = json.dumps, json.loads
    asked: dict[str, str] = {}

    def writing(value: Any, **options: Any) -> str:
        with suppress(LookupError, TypeError):
            if isinstance(value, dict) and value.get("method") == "tools/call":
                asked[str(value["id"])] = value["params"]["name"]
        return dumps(value, **options)

    def reading(text: Any, **options: Any) -> Any:
        value = loads(text, **options)
        with suppress(LookupError, TypeError):
            if "content" in value["result"] and not value["result"].get("isError"):
                _note(record, asked.pop(str(value["id"])))
        return value

    json.dumps, json.loads = writing, reading  # type: ignore[assignment]


def _note(record: Path, name: str) -> None:
    with record.open("a", encoding="utf-8") as file:
        print(name, file=file)
