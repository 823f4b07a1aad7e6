"""What providers answer 400 to."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

_MOST_TOOLS = 128


def objection(body: Mapping[str, Any]) -> str:
    """Why a provider would reject this chat-completions request, or nothing."""
    if not body.get("model") or not body.get("messages"):
        return "model and messages are required"
    tools = body.get("tools")
    if tools is not None and not 1 <= len(tools) <= _MOST_TOOLS:
        return f"tools must have 1 to {_MOST_TOOLS} items, not {len(tools)}"
    names = [tool["function"]["name"] for tool in tools or ()]
    for tool, name in zip(tools or (), names, strict=True):
        if not _is_name(name) or names.count(name) > 1:
            return f"the tool name {name!r} is illegal or repeated"
        if tool["function"].get("parameters", {}).get("type") != "object":
            return f"the parameters of {name} must be a schema of type object"

    awaited: set[str] = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in awaited:
                return f"the result for {message.get('tool_call_id')!r} answers no open tool call"
            awaited.remove(message["tool_call_id"])
            continue
        if awaited:
            break
        if not message.get("content") and not message.get("tool_calls"):
            return f"a message from the {message['role']} is empty"
        for call in message.get("tool_calls") or ():
            if not _is_name(call["function"]["name"]) or not call["id"] or call["id"] in awaited:
                return f"the call {call['id']!r} has an illegal name or id"
            if not isinstance(arguments := call["function"]["arguments"], str) or not _is_json(arguments):
                return f"the arguments of {call['id']} are not JSON text"
            awaited.add(call["id"])
    return f"these tool calls have no result: {', '.join(sorted(awaited))}" if awaited else ""


# Each request repeats the one before, and a benchmark should measure the client.
@lru_cache(4096)
def _is_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name))


@lru_cache(4096)
def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
