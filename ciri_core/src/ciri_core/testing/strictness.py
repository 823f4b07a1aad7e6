"""What providers answer 400 to."""

import json
import re
from collections.abc import Mapping
from typing import Any

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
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
        if not _NAME.fullmatch(name) or names.count(name) > 1:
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
            if not _NAME.fullmatch(call["function"]["name"]) or not call["id"] or call["id"] in awaited:
                return f"the call {call['id']!r} has an illegal name or id"
            try:
                json.loads(call["function"]["arguments"])
            except (TypeError, ValueError):
                return f"the arguments of {call['id']} are not JSON text"
            awaited.add(call["id"])
    return f"these tool calls have no result: {', '.join(sorted(awaited))}" if awaited else ""
