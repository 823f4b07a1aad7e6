"""Claude through Bedrock's Converse, in AWS's frames."""

import json
import struct
import zlib

from .anthropic import BOUND
from .script import THOUGHT, Stream, demand, digest, halves


def speak(request, server):
    body, messages = request.body, request.body["messages"]
    demand(json.dumps(body).count('"cachePoint"') <= 4, "A maximum of 4 cache points may be provided.")
    request.system = "\n".join(block.get("text", "") for block in body.get("system", ()))
    signature = digest(request.system)
    for message in messages:
        request.replies += message["role"] == "assistant"
        for block in message["content"]:
            if "reasoningContent" in block:
                demand(block["reasoningContent"]["reasoningText"]["signature"] == signature, BOUND)
                request.signatures.append(signature)
            elif "text" in block and message["role"] == "user":
                request.asked.append(block["text"])

    turn = server.reply_to(request)
    deltas = [(0, {"reasoningContent": part}) for part in ({"text": THOUGHT}, {"signature": signature})]
    deltas += [(1, {"text": piece}) for piece in halves(turn.text)]
    events = [{"messageStart": {"role": "assistant"}}]
    events += [{"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}} for index, delta in deltas]
    usage = {"inputTokens": 100, "cacheReadInputTokens": 600, "cacheWriteInputTokens": 300, "outputTokens": 50}
    metadata = {"usage": {**usage, "totalTokens": 1050}, "metrics": {"latencyMs": 1}}
    reason = turn.reason("end_turn", "max_tokens", "content_filtered")
    end = [{"messageStop": {"stopReason": reason}}, {"metadata": metadata}]
    return Stream(turn, events, end, {"serviceUnavailableException": {"message": "Overloaded"}})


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
