"""Models called in this process, and a loopback server that speaks providers' own formats as strictly as they do."""

import asyncio
import json
import os
import struct
import threading
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ciri_core import App, Message, Prompt, Thread, Tool

HELLO = Message("user", "Hello")
LOOK = Tool("look", "Looks.", {"type": "object", "properties": {"at": {"type": "string"}}}, None, ())


@pytest.fixture
def env(ciri, monkeypatch):
    """Gives this process the scratch environment. Call it to change variables; None unsets one."""

    def change(**variables):
        for name, value in variables.items():
            monkeypatch.delenv(name, raising=False) if value is None else monkeypatch.setenv(name, value)

    change(**dict.fromkeys(os.environ.keys() - ciri.env.keys() - {"PYTEST_CURRENT_TEST"}), **ciri.env)
    monkeypatch.chdir(ciri.project)
    return change


@pytest.fixture
def ask(env):
    """Makes one attempt at a reply. `ask.pieces` is the text as it was streamed."""

    def attempt(name="openai/scripted", messages=(HELLO,), tools=(LOOK,)):
        async def run():
            async with Thread(App()) as thread:
                return await thread.model(name).complete(Prompt("Be brief.", messages, tools, pieces.append, None))

        pieces = attempt.pieces = []
        return asyncio.run(run())

    return attempt


@dataclass
class Turn:
    """A reply in no format. Each has thinking with a signature, and reads 1,000 tokens, 600 of them from the cache."""

    text: str = ""
    calls: tuple = ()
    #: `length`, `filter`, or a fault before the finish: `none`, `cut`, `silent` or `error`.
    ending: str = ""


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict


def signature(number):
    return f"c2lnbmF0dXJl{number:04}"


def anthropic(request, reply_to):
    body, messages = request.body, request.body["messages"]
    assert request.headers.get("anthropic-version") or body["anthropic_version"]
    assert body["max_tokens"] > 0 and body["stream"]
    assert not body.keys() - {"model", "max_tokens", "stream", "system", "messages", "tools", "anthropic_version"}
    assert all(tool["input_schema"]["type"] == "object" for tool in body.get("tools", ()))
    assert json.dumps(body).count('"cache_control"') <= 4
    assert [m["role"] for m in messages] == ["user", "assistant"] * (len(messages) // 2) + ["user"]
    for number, (said, answer) in enumerate(zip(messages[1::2], messages[2::2], strict=True)):
        calls = [block["id"] for block in said["content"] if block["type"] == "tool_use"]
        assert [block.get("tool_use_id") for block in answer["content"][: len(calls)]] == calls
        if any(call.startswith("toolu_") for call in calls):
            assert said["content"][0] == {"type": "thinking", "thinking": "Let me see.", "signature": signature(number)}
    for block in (block for message in messages for block in message["content"]):
        assert block["type"] != "text" or block["text"].strip()
        assert block["type"] != "tool_result" or "cache_control" not in json.dumps(block["content"])

    turn = reply_to(messages[0], number := len(messages) // 2)
    usage = {"input_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": body.get("model"), "content": []}
    events = [{"type": "message_start", "message": {**head, "usage": {**usage, "output_tokens": 1}}}, {"type": "ping"}]
    thoughts = [{"type": "thinking_delta", "thinking": piece} for piece in ("Let me", " see.")]
    signed = {"type": "signature_delta", "signature": signature(number)}
    blocks = [({"type": "thinking", "thinking": ""}, [*thoughts, signed])]
    if turn.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in halves(turn.text)]))
    for i, (name, arguments) in enumerate(turn.calls):
        pieces = [{"type": "input_json_delta", "partial_json": piece} for piece in halves(json.dumps(arguments))]
        blocks.append(({"type": "tool_use", "id": f"toolu_{number}{i}", "name": name, "input": {}}, pieces))
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    reason = {"length": "max_tokens", "filter": "refusal"}.get(turn.ending, "tool_use" if turn.calls else "end_turn")
    end = [{"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 50}}]
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    return turn, events, [*end, {"type": "message_stop"}], error


def gemini(request, reply_to):
    contents = request.body["contents"]
    assert "alt=sse" in request.path and "cache_control" not in json.dumps(request.body)
    replies = [index for index, content in enumerate(contents) if content["role"] == "model"]
    for number, index in enumerate(replies):
        if calls := [part for part in contents[index]["parts"] if part.keys() & {"function_call", "functionCall"}]:
            assert calls[0]["thoughtSignature"] == signature(number)
            results = [p for p in contents[index + 1]["parts"] if p.keys() & {"function_response", "functionResponse"}]
            assert len(results) == len(calls)

    def chunk(parts, **more):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, "index": 0, **more}], "responseId": "r"}

    turn = reply_to(contents[0], number := len(replies))
    parts = [{"text": piece} for piece in halves(turn.text) if piece]
    parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in turn.calls]
    parts[-len(turn.calls) or -1]["thoughtSignature"] = signature(number)
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 600, "totalTokenCount": 1050}
    usage |= {"candidatesTokenCount": 30, "thoughtsTokenCount": 20}
    reason = {"length": "MAX_TOKENS", "filter": "SAFETY"}.get(turn.ending, "STOP")
    end = chunk([{"text": ""}], finishReason=reason) | {"usageMetadata": usage}
    error = {"error": {"code": 503, "message": "Overloaded", "status": "UNAVAILABLE"}}
    return turn, [chunk([part]) for part in parts], [end], error


def responses(request, reply_to):
    body, items = request.body, request.body["input"]
    assert body["store"] is False and body["include"] == ["reasoning.encrypted_content"] and body["stream"]
    assert not body.keys() & {"messages", "extra_body"} and "include_usage" not in body.get("stream_options", {})
    assert all(tool["name"] and tool["parameters"] for tool in body.get("tools", ()))
    kinds = {kind: [i for i in items if i.get("type") == kind] for kind in ("function_call", "function_call_output")}
    assert [i["call_id"] for i in kinds["function_call"]] == [i["call_id"] for i in kinds["function_call_output"]]
    thoughts = [item["encrypted_content"] for item in items if item.get("type") == "reasoning"]
    assert thoughts == [signature(number) for number in range(len(thoughts))]
    assert thoughts or not kinds["function_call"]

    turn = reply_to(next(item for item in items if item.get("role") == "user"), number := len(thoughts))
    output = [{"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": signature(number)}]
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
        )
    for i, (name, arguments) in enumerate(turn.calls):
        ids = {"id": f"fc_{number}{i}", "call_id": f"call_{number}{i}"}
        output.append({"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)})
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": body["model"], "output": []}
    events = [{"type": "response.created", "response": {**head, "status": "in_progress"}}]
    for index, item in enumerate(output):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        empty = {"function_call": {"arguments": ""}, "message": {"content": []}}.get(item["type"], {})
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        if empty:
            kind, whole = (
                ("output_text", turn.text) if "content" in item else ("function_call_arguments", item["arguments"])
            )
            events += [{"type": f"response.{kind}.delta", **place, "delta": piece} for piece in halves(whole)]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    usage = {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050}
    usage |= {"input_tokens_details": {"cached_tokens": 600}, "output_tokens_details": {"reasoning_tokens": 20}}
    reason = {"length": "max_output_tokens", "filter": "content_filter"}.get(turn.ending)
    status = "incomplete" if reason else "completed"
    last = {
        **head,
        "status": status,
        "output": output,
        "usage": usage,
        "incomplete_details": reason and {"reason": reason},
    }
    failed = {**head, "status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}
    return (
        turn,
        events,
        [{"type": f"response.{status}", "response": last}],
        {"type": "response.failed", "response": failed},
    )


def bedrock(request, reply_to):
    messages = request.body["messages"]
    assert json.dumps(request.body).count('"cachePoint"') <= 4
    turn = reply_to(messages[0], len(messages) // 2)
    events = [{"messageStart": {"role": "assistant"}}]
    events += [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": piece}}} for piece in halves(turn.text)]
    usage = {"inputTokens": 100, "cacheReadInputTokens": 600, "cacheWriteInputTokens": 300, "outputTokens": 50}
    reason = {"length": "max_tokens", "filter": "content_filtered"}.get(turn.ending, "end_turn")
    metadata = {"usage": {**usage, "totalTokens": 1050}, "metrics": {"latencyMs": 1}}
    end = [{"messageStop": {"stopReason": reason}}, {"metadata": metadata}]
    return turn, events, end, {"serviceUnavailableException": {"message": "Overloaded"}}


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def as_sse(event):
    name = f"event: {event['type']}\r\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\r\n\r\n".encode()


def as_aws_frame(event):
    ((kind, payload),) = event.items()
    sort = "exception" if kind.endswith("Exception") else "event"
    fields = {":message-type": sort, f":{sort}-type": kind, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode() for k, v in fields.items()
    )
    content = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(content), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + content
    return frame + struct.pack(">I", zlib.crc32(frame))


FORMATS = {
    "/v1/messages": anthropic,
    ":streamRawPredict": anthropic,
    ":streamGenerateContent": gemini,
    "/responses": responses,
    "/converse-stream": bedrock,
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        server, content = self.server, self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/token":
            return self.whole(200, {"access_token": "google-access-token", "expires_in": 3600})
        request = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, json.loads(content))
        server.requests.append(request)
        if server.canned:
            return self.whole(*server.canned.popleft())
        try:
            speak = next(speak for path, speak in FORMATS.items() if path in self.path)
            turn, events, end, error = speak(request, server.reply_to)
        except Exception as problem:
            server.objections.append(f"{problem!r} in {self.path} {content[-1500:]}")
            return self.whole(400, {"error": {"message": repr(problem)}})
        self.send_response(200)
        self.send_header(
            "Content-Type", "application/vnd.amazon.eventstream" if speak is bedrock else "text/event-stream"
        )
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        end = {"error": [error], "none": [], "cut": [], "silent": []}.get(turn.ending, end)
        for data in map(as_aws_frame if speak is bedrock else as_sse, events + end):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if turn.ending == "silent":
            server.closing.wait()
        self.close_connection = turn.ending == "cut"
        return self.close_connection or self.wfile.write(b"0\r\n\r\n")

    def whole(self, status, body, headers=()):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **dict(headers),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)


class Hosts(ThreadingHTTPServer):
    turn, signature = Turn, staticmethod(signature)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.objections, self.closing = [], [], threading.Event()
        #: Turns, by some text of a conversation's first message.
        self.scripts = {}
        #: Status, body and headers for the next requests.
        self.canned = deque()

    def reply_to(self, first, number):
        return next(turns for text, turns in self.scripts.items() if text in json.dumps(first))[number]


@pytest.fixture
def hosts(ciri, env):
    """Stands in for Anthropic, Gemini, OpenAI's Responses, Bedrock and Vertex AI, in this process and for `ciri`."""
    with Hosts() as server:
        variables = {
            **dict.fromkeys(("ANTHROPIC_API_BASE", "AWS_BEDROCK_RUNTIME_ENDPOINT", "VERTEXAI_API_BASE"), server.url),
            "GEMINI_API_BASE": f"{server.url}/v1beta",
            "OPENAI_BASE_URL": f"{server.url}/v1",
            "ANTHROPIC_API_KEY": "anthropic-secret",
            "GEMINI_API_KEY": "gemini-secret",
            "AWS_ACCESS_KEY_ID": "aws-key-id",
            "AWS_SECRET_ACCESS_KEY": "aws-secret",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
        }
        ciri.env |= variables
        env(**variables)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
    assert not server.objections, server.objections
