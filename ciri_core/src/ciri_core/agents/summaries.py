"""Turns a conversation into notes. A model reads every word and picture of it, in as many parts as that takes."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import ContextFull, ModelError
from ..text import excerpt
from ..values.messages import Image, Message
from .budget import Call
from .inference import complete, estimate_prompt, prompt_for
from .prompts import read_prompt

if TYPE_CHECKING:
    from .task import Task

# All sizes here are in characters.
_PER_TOKEN = 3
_LEAST_ROOM = 2000
_PICTURE = 5000
# Providers limit a request's bytes and its number of pictures, whatever their tokens come to.
_MOST_PICTURES = 20

_Piece = str | Image


def transcript(messages: Sequence[Message]) -> str:
    return "".join(map(_show, messages)).rstrip()


async def summarise(task: Task, messages: Sequence[Message], window: int) -> str:
    room = max(window * _PER_TOKEN, _LEAST_ROOM)
    pieces: list[_Piece] = []
    for message in messages:
        pieces += [_show(message), *message.images]
    notes = await _notes(task, pieces, room)
    # Notes on many parts may themselves be too long.
    while len(notes) > 1 and (length := sum(map(len, notes))) > room // 2:
        notes = await _notes(task, [f"## notes\n{each}\n\n" for each in notes], room)
        if sum(map(len, notes)) > length * 0.9:
            break
    return "\n\n".join(notes)


async def _notes(task: Task, pieces: Sequence[_Piece], room: int) -> list[str]:
    unread, notes = deque(pieces), list[str]()
    while unread:
        part = _take(unread, room)
        text = "".join(piece for piece in part if isinstance(piece, str)).rstrip()
        if notes:
            request = excerpt(task.conversation.brief["text"], room // 10)
            text = f"This is a later part of the transcript. The agent's request was:\n{request}\n\n{text}"
        message = Message("user", text, tuple(piece for piece in part if isinstance(piece, Image)))
        prompt = prompt_for(task, read_prompt("summary"), [message])
        try:
            reply, _ = await complete(task, prompt, Call(task.model, estimate_prompt(prompt), "summary", is_step=False))
        except ContextFull as error:
            if (room := sum(map(_size, part)) // 2) < _LEAST_ROOM // 4 or (len(part) == 1 and message.images):
                raise ModelError(f"the model's context is too small to summarise the conversation: {error}") from None
            unread.extendleft(reversed(part))
        else:
            notes.append(reply.text.strip() or excerpt(text, room // 10))
    return notes


def _take(unread: deque[_Piece], room: int) -> list[_Piece]:
    """The next pieces that fit. A text that would not fit alone is split."""
    if isinstance(first := unread.popleft(), str) and len(first) > room:
        unread.appendleft(first[room:])
        return [first[:room]]
    part, pictures = [first], int(isinstance(first, Image))
    room -= _size(first)
    while unread and (room := room - _size(unread[0])) >= 0 and pictures < _MOST_PICTURES:
        part.append(unread.popleft())
        pictures += isinstance(part[-1], Image)
    return part


def _size(piece: _Piece) -> int:
    return len(piece) if isinstance(piece, str) else _PICTURE


def _show(message: Message) -> str:
    calls = (f"[calls {call.name} {call.arguments}]" for call in message.calls)
    return "\n".join([f"## {message.role}", message.text, *calls]) + "\n\n"
