"""Chat completions from a server with Mistral's template, and with no parser for the model's thoughts."""

import json
import re

from ciri_core.testing.script import text_of
from ciri_core.testing.strictness import objection

from .script import THOUGHT, Stream, demand, digest, halves


def speak(request, server):
    demand(not (problem := objection(request.body)), problem)
    messages = request.body["messages"]
    # The template passes over calls and their results.
    spoken = [m["role"] for m in messages if m["role"] in ("user", "assistant") and not m.get("tool_calls")]
    in_turn = all(role == ("user", "assistant")[place % 2] for place, role in enumerate(spoken))
    demand(in_turn, "After the optional system message, conversation roles must alternate user/assistant/user/...")
    ids = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    demand(all(re.fullmatch("[A-Za-z0-9]{9}", id) for id in ids), "Tool call IDs should be alphanumeric, of length 9!")

    texts = {role: [text_of(m) for m in messages if m["role"] == role] for role in ("system", "user", "tool")}
    request.system, request.asked, request.results = "".join(texts["system"]), texts["user"], texts["tool"]
    request.replies = sum(message["role"] == "assistant" for message in messages)
    turn = server.reply_to(request)
    deltas = [{"content": piece} for piece in halves(f"[THINK]{THOUGHT}[/THINK]{turn.text or turn.note}")]
    for index, (name, arguments) in enumerate(turn.calls):
        function = {"name": name, "arguments": json.dumps(arguments)}
        id = re.sub("[+/]", "", digest(messages, index))[:9]
        deltas.append({"tool_calls": [{"index": index, "id": id, "function": function}]})
    reason = turn.reason("tool_calls" if turn.calls else "stop", "length", "content_filter")
    end = {
        "choices": [{"delta": {}, "finish_reason": reason}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 50},
    }
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Stream(turn, events, [end], {"error": {"message": "Overloaded"}})
