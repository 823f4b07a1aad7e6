"""A tool's result in the form that a model reads."""

import base64
import json
import mimetypes
import secrets
from contextlib import suppress
from typing import Any

from mcp import types

from ciri_core import Image, Thread, ToolResult

# What providers accept. Any other data is saved to a file.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LARGEST_IMAGE = 5_000_000


def read_result(result: types.CallToolResult, thread: Thread) -> ToolResult:
    parts = [_read_block(block, thread) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    images = tuple(part for part in parts if isinstance(part, Image))
    only_text = all(isinstance(block, types.TextContent) for block in result.content)
    if result.structured_content is not None and only_text and not _repeats(result.structured_content, texts):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return ToolResult("\n".join(texts) or ("See the image." if images else ""), images, bool(result.is_error))


def _read_block(block: types.ContentBlock, thread: Thread) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _read_data(block.data, block.mime_type, thread)
        case types.ResourceLink():
            return f"[Resource {block.name}: {block.uri}] {block.description or ''}".strip()
    if isinstance(resource := block.resource, types.TextResourceContents):
        return f"[Resource {resource.uri}]\n{resource.text}"
    return _read_data(resource.blob, resource.mime_type or "application/octet-stream", thread)


def _read_data(encoded: str, media_type: str, thread: Thread) -> str | Image:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return f"[{media_type} data that is not valid base64]"
    if media_type in _IMAGE_TYPES and 0 < len(encoded) <= _LARGEST_IMAGE:
        return Image(media_type, base64.b64encode(data).decode())
    path = thread.results / f"{secrets.token_hex(4)}{mimetypes.guess_extension(media_type) or '.bin'}"
    path.write_bytes(data)
    return f"[{media_type}, {len(data):,} bytes, saved as {path}]"


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Most servers send a result twice: as text, and as an object that is that text or wraps it."""
    if not texts:
        return False
    text = "\n".join(texts)
    if isinstance(structured, dict) and (list(structured) == ["result"] or list(structured.values()) == [text]):
        return True
    with suppress(ValueError, RecursionError):
        return bool(json.loads(text) == structured)
    return False
