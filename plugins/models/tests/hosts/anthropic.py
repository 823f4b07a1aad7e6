"""Anthropic's Messages, also as Vertex AI serves them."""

import json
import re

from .script import THOUGHT, Stream, demand, digest, halves
from .sdk_types import misfit

BINDING, UPDATES = "thinking-binding-controls-2026-08-01", "thinking-display-updates-2026-08-18"
BOUND = (
    "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation. "
    'Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
)
MODIFIED = "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified."


def speak(request, server):
    from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

    body = dict(request.body)
    demand(
        body.pop("anthropic_version", None) or request.headers.get("anthropic-version"), "anthropic-version: required"
    )
    betas = [*request.headers.get("anthropic-beta", "").split(","), *body.pop("anthropic_beta", ())]
    body.setdefault("model", request.path.rpartition("/")[2].partition(":")[0])
    demand(not (problem := misfit(body, MessageCreateParamsStreaming)), problem)
    demand(json.dumps(body).count('"cache_control"') <= 4, "A maximum of 4 blocks with cache_control may be provided.")
    check_thinking(body, betas)
    check_turns(body["messages"])
    for tool in body.get("tools", ()):
        demand(tool["input_schema"]["type"] == "object", "input_schema.type: Input should be 'object'")

    body = without_cache_marks(body)
    read(request, body, server)
    turn = server.reply_to(request)
    blocks = content(turn, body, request.replies)
    for block in blocks:
        if block["type"] == "thinking":
            server.issued[block["signature"]] = prefix(body, len(body["messages"])), blocks
    return stream(turn, blocks, body["model"])


def check_thinking(body, betas):
    thinking, old = body.get("thinking", {}), "-4-5" in body["model"]
    limit = 64_000 if old else 128_000
    demand(0 < body["max_tokens"] <= limit, f"max_tokens: {body['max_tokens']} > {limit}, which is the maximum")
    demand(thinking.get("type") != ("adaptive" if old else "enabled"), "thinking.type is not supported for this model")
    demand(not (old and "output_config" in body), "This model does not support the effort parameter.")
    if "budget_tokens" in thinking:
        demand(1024 <= thinking["budget_tokens"] < body["max_tokens"], "thinking.budget_tokens is out of range")
    if "block_binding" in thinking:
        demand(BINDING in betas and binds(body), "thinking.block_binding: Extra inputs are not permitted")
    if thinking.get("display") == "updates":
        demand(UPDATES in betas, "thinking.display: Input should be 'summarized' or 'omitted'")


def check_turns(messages):
    roles = [message["role"] for message in messages]
    demand(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], 'roles must alternate between "user" and …')
    calls = []
    for message in messages:
        blocks = message["content"]
        demand(blocks, "all messages must have non-empty content")
        answered = [block.get("tool_use_id") for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id") for block in blocks[: len(calls)]]
        demand(answered == leading == calls, "`tool_use` ids were found without `tool_result` blocks immediately after")
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        demand(all(re.fullmatch(r"[\w-]+", id, re.A) for id in calls), "tool_use.id: String should match pattern")
        demand(blocks[-1]["type"] != "thinking", "The final block in an assistant message cannot be `thinking`.")
        for block in blocks:
            inner = block["content"] if isinstance(block.get("content"), list) else []
            texts = (part["text"] for part in (block, *inner) if part["type"] == "text")
            demand(all(map(str.strip, texts)), "text content blocks must contain non-whitespace text")
            demand(not any("cache_control" in part for part in inner), "cache_control may not be within tool_result")
            demand(not block.get("is_error") or all("text" in part for part in inner), "An error may hold only text.")


def read(request, body, server):
    drops = body.get("thinking", {}).get("block_binding") == {"prefix_mismatch_behavior": "drop_block"}
    request.system = text_of(body.get("system", ""))
    for place, message in enumerate(body["messages"]):
        request.replies += message["role"] == "assistant"
        for block in message["content"]:
            if block["type"] == "tool_result":
                request.results.append(text_of(block["content"]))
            elif block["type"] == "text" and message["role"] == "user":
                request.asked.append(block["text"])
            elif block["type"] == "thinking":
                demand(block["signature"] in server.issued, "Invalid `signature` in `thinking` block")
                before, blocks = server.issued[block["signature"]]
                demand(message["content"][: len(blocks)] == blocks, MODIFIED)
                if before == prefix(body, place) or not binds(body):
                    request.signatures.append(block["signature"])
                else:
                    demand(drops, BOUND)
                    request.dropped += 1


def binds(body):
    return "-5-5" in body["model"]


def prefix(body, length):
    return digest(body["model"], body.get("system"), body.get("tools"), body["messages"][:length])


def without_cache_marks(value):
    if isinstance(value, dict):
        return {key: without_cache_marks(item) for key, item in value.items() if key != "cache_control"}
    return list(map(without_cache_marks, value)) if isinstance(value, list) else value


def text_of(content):
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


def content(turn, body, number):
    """Claude 5.5 shows no reasoning, and its notes only when asked."""
    blocks, shows_notes = [], body.get("thinking", {}).get("display") == "updates"

    def think(text):
        signature = digest(prefix(body, len(body["messages"])), blocks, repr(turn))
        blocks.append({"type": "thinking", "thinking": text, "signature": signature})

    think("" if binds(body) else THOUGHT)
    if turn.note:
        think(turn.note if shows_notes else "")
    if turn.text:
        blocks.append({"type": "text", "text": turn.text})
    for i, (name, arguments) in enumerate(turn.calls):
        if i:
            think("" if binds(body) else THOUGHT)
        id = "toolu_" + re.sub(r"\W", "", digest(body["messages"], number, i))
        blocks.append({"type": "tool_use", "id": id, "name": name, "input": arguments})
    return blocks


def stream(turn, blocks, model):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": []}
    events = [{"type": "message_start", "message": {**head, "usage": {**usage, "output_tokens": 1}}}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        if (kind := block["type"]) == "tool_use":
            empty, pieces = {"input": {}}, halves(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            empty, deltas = {kind: ""}, [{"type": f"{kind}_delta", kind: piece} for piece in halves(block[kind])]
        if kind == "thinking":
            empty["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    reason = turn.reason("tool_use" if turn.calls else "end_turn", "max_tokens", "refusal")
    end = [{"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 50}}]
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    return Stream(turn, events, [*end, {"type": "message_stop"}], error)
