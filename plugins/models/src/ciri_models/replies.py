"""Builds one reply from chat-completions chunks, as real servers send them."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ciri_core import Message, ModelError, Reply, ToolCall

from .catalog import usage_from
from .failures import failure
from .target import Target

# What must go back with a message: text that arrives in pieces, and lists of blocks.
_REASONING_TEXTS = ("reasoning_content", "reasoning", "reasoning_text", "reasoning_opaque")
_REASONING_LISTS = ("reasoning_details", "thinking_blocks", "reasoning_items")
_BLOCK_TEXTS = ("text", "summary", "thinking")
# What must go back with a call.
_SIGNATURES = ("extra_content", "provider_specific_fields")

_CUT = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_FILTERED = ("content_filter", "refusal", "safety", "recitation", "prohibited_content", "sensitive")
_BROKEN = ("error", "abort", "network_error", "insufficient_system_resource", "malformed_function_call")

# How long to wait for the usage after a whole reply, and for the connection after the last event.
_USAGE_SECONDS = 5
_CLOSING_SECONDS = 0.5


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    def is_followed_by(self, id: str, name: str, arguments: str) -> bool:
        """Whether this piece opens another call. Some servers give all calls one index, or one id, or none."""
        if not (name and self.name):
            return False
        if name != self.name or (id and self.id and id != self.id):
            return True
        return bool(arguments or not id) and self._is_whole()

    def _is_whole(self) -> bool:
        with suppress(ValueError):
            if self.arguments and self.arguments[-1].rstrip().endswith("}"):
                return isinstance(json.loads("".join(self.arguments)), dict)
        return False


class Assembly:
    def __init__(self, target: Target, on_text: Callable[[str], None]) -> None:
        self._target, self._on_text = target, on_text
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._blocks: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self._signatures: list[str] = []
        self._calls: list[_Call] = []
        self._latest: dict[object, _Call] = {}
        self._usage: Mapping[str, Any] = {}
        self._finish_reason = ""
        #: The stream has said that it has no more.
        self.closed = False

    @property
    def finished(self) -> bool:
        return bool(self._finish_reason)

    @property
    def patience(self) -> float:
        """Seconds to wait for more."""
        idle = self._target.idle_seconds
        return min(idle, _CLOSING_SECONDS if self.closed else _USAGE_SECONDS if self.finished else idle)

    def add(self, chunk: Mapping[str, Any]) -> None:
        """Takes a chunk of a stream, or a whole completion."""
        if chunk.get("error") or chunk.get("object") == "error":
            raise failure(self._target, None, chunk)
        self._usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or self._usage
        for choice in (chunk.get("choices") or ())[:1]:
            if choice.get("error"):
                raise failure(self._target, None, choice)
            if (delta := choice.get("delta")) is not None:
                self._add_delta(delta)
            elif message := choice.get("message"):
                calls = [{**call, "index": index} for index, call in enumerate(message.get("tool_calls") or ())]
                self._add_delta({**message, "tool_calls": calls})
            self._finish_reason = (choice.get("finish_reason") or self._finish_reason).lower()

    def reply(self) -> Reply:
        name, reason = self._target.name, self._finish_reason
        texts = {key: _joined(pieces) for key, pieces in self._texts.items()}
        if not reason:
            raise ModelError(f"{name}: the reply ended before it was complete", transient=True)
        if reason in _BROKEN:
            raise ModelError(f"{name}: the provider broke off the reply ({reason})", transient=True)
        if refusal := texts.pop("refusal", ""):
            raise ModelError(f"{name} refused: {refusal}")
        if reason in _FILTERED:
            raise ModelError(f"{name}: the provider's content filter stopped the reply")
        calls = tuple(ToolCall(c.id, c.name, _joined(c.arguments), self._signed(c.extra)) for c in self._calls)
        text = texts.pop("content", "")
        fields: dict[str, Any] = {**texts, **self._blocks}
        if self._signatures:
            fields["provider_specific_fields"] = {"thought_signatures": self._signatures}
        message = Message("assistant", text, calls=calls, cut=reason in _CUT, extra=self._signed(fields))
        return Reply(message, usage_from(self._usage, self._target.facts))

    def _signed(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {self._target.name: dict(fields)} if fields else {}

    def _add_delta(self, delta: Mapping[str, Any]) -> None:
        if text := delta.get("content"):
            if isinstance(text, list):
                text = "".join(part.get("text", "") for part in text)
            self._on_text(_joined([text]))
            self._texts["content"].append(text)
        for key, value in delta.items():
            if isinstance(value, str) and value and (key in _REASONING_TEXTS or key == "refusal"):
                self._texts[key].append(value)
            elif value and key in _REASONING_LISTS:
                for block in value:
                    _add_block(self._blocks[key], block)
        if signatures := (delta.get("provider_specific_fields") or {}).get("thought_signatures"):
            self._signatures += signatures
        for piece in delta.get("tool_calls") or ():
            self._add_to_call(piece)

    def _add_to_call(self, piece: Mapping[str, Any]) -> None:
        function = piece.get("function") or {}
        id, name, arguments = str(piece.get("id") or ""), str(function.get("name") or ""), function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        index = piece.get("index") or 0
        call = self._latest.get((index, id)) or self._latest.get(index)
        if not call or call.is_followed_by(id, name, arguments):
            self._calls.append(call := _Call())
        call.id, call.name = call.id or id, call.name or name
        self._latest[index] = call
        if id:
            self._latest[index, id] = call
        if arguments:
            call.arguments.append(arguments)
        call.extra.update({key: piece[key] for key in _SIGNATURES if piece.get(key)})


def _add_block(blocks: list[dict[str, Any]], piece: Mapping[str, Any]) -> None:
    """A signature covers a block's whole text, so its pieces are joined, until the signature ends it."""
    last = blocks[-1] if blocks else {}
    same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    whole = any(last.get(key) for key in ("signature", "data", "encrypted_content")) or piece.get("type") == "reasoning"
    if not (blocks and same) or whole:
        blocks.append(dict(piece))
        return
    for key, value in piece.items():
        if value:
            last[key] = (last.get(key) or "") + value if key in _BLOCK_TEXTS else value


def _joined(pieces: list[str]) -> str:
    """Rejoins surrogate pairs that were split between pieces, and replaces lone ones."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
