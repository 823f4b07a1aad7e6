"""A prompt in the chat-completions format. Each message and tool is serialised once."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from ciri_core import Image, Message, Prompt, Tool

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
# Providers refuse a message with no content.
_NOTHING = "(empty)"

_tools: WeakKeyDictionary[Tool, bytes] = WeakKeyDictionary()


@dataclass(frozen=True)
class Dialect:
    """What one model takes."""

    #: The model's whole name. Only the model that wrote reasoning and signatures gets them back.
    name: str
    vision: bool = True
    asks_for_cache: bool = False
    asks_for_usage: bool = True


def encode_request(model: str, dialect: Dialect, prompt: Prompt) -> bytes:
    """The messages come last, so that each request of a conversation starts with the one before."""
    parts = [b'{"model":', _dump(model), b',"stream":true']
    if dialect.asks_for_usage:
        parts.append(b',"stream_options":{"include_usage":true}')
    if prompt.tools:
        parts += b',"tools":[', b",".join(map(_tool, prompt.tools)), b"]"
    parts += b',"messages":[', b",".join(_messages(dialect, prompt)), b"]}"
    return b"".join(parts)


def _messages(dialect: Dialect, prompt: Prompt) -> Iterator[bytes]:
    # Writing to the cache costs extra, and a lone call with no tools, such as a summary, is never followed up.
    caching = dialect.asks_for_cache and (bool(prompt.tools) or len(prompt.messages) > 1)
    marked = _cache_points(prompt.messages) if caching else ()
    if prompt.system:
        yield _system(prompt.system, caching)
    known = _encoded(dialect)
    # Only a user message can carry images, and none may come between the results of one reply.
    waiting: list[bytes] = []
    for message in prompt.messages:
        if waiting and message.role != "tool":
            yield from waiting
            waiting.clear()
        if not (encoded := known.get(message)):
            encoded = known[message] = _dump(_message(message, dialect)), _result_images(message, dialect)
        yield _dump(_message(message, dialect, mark=True)) if message in marked else encoded[0]
        if encoded[1]:
            waiting.append(encoded[1])
    yield from waiting


def _cache_points(messages: Sequence[Message]) -> Sequence[Message]:
    """The end of this request, and of the one before: Anthropic looks back only 20 blocks for a cached prefix."""
    reply = next((i for i in range(len(messages) - 1, 0, -1) if messages[i].role == "assistant"), None)
    return [*messages[-1:], *([messages[reply - 1]] if reply else [])]


@cache
def _encoded(dialect: Dialect) -> WeakKeyDictionary[Message, tuple[bytes, bytes]]:
    return WeakKeyDictionary()


@lru_cache(maxsize=64)
def _system(text: str, mark: bool) -> bytes:
    return _dump({"role": "system", "content": [_text(text) | _CACHE_MARK] if mark else text})


def _tool(tool: Tool) -> bytes:
    if not (encoded := _tools.get(tool)):
        function = {"name": tool.name, "description": tool.description, "parameters": dict(tool.schema)}
        encoded = _tools[tool] = _dump({"type": "function", "function": function})
    return encoded


def _message(message: Message, dialect: Dialect, *, mark: bool = False) -> dict[str, Any]:
    text, images = message.text if message.text.strip() else "", message.images
    if images and not dialect.vision:
        text, images = f"{text}\n[{len(images)} image(s) left out: this model cannot see images]".lstrip(), ()
    elif images and message.role == "tool":
        text, images = text or "The images follow.", ()

    wire: dict[str, Any] = {"role": message.role, "content": text or (None if message.calls else _NOTHING)}
    if images or (dialect.asks_for_cache and message.role != "assistant"):
        parts = wire["content"] = [*([_text(text or _NOTHING)] if text or not images else []), *map(_image, images)]
        if mark:
            parts[-1] |= _CACHE_MARK
    if message.role == "tool":
        wire["tool_call_id"] = message.call_id
    if message.calls:
        wire["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            | _own(call.extra, dialect)
            for call in message.calls
        ]
    return wire | _own(message.extra, dialect)


def _result_images(message: Message, dialect: Dialect) -> bytes:
    if not (message.role == "tool" and message.images and dialect.vision):
        return b""
    label = _text(f"Images from the result of the tool call {message.call_id}:")
    return _dump({"role": "user", "content": [label, *map(_image, message.images)]})


def _own(extra: Mapping[str, Any], dialect: Dialect) -> dict[str, Any]:
    return dict(extra.get(dialect.name, {}))


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _image(image: Image) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": f"data:{image.media_type};base64,{image.base64}"}}


def _dump(value: object) -> bytes:
    # A file's name can hold a lone surrogate, which providers refuse even when it is escaped.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
