"""One call to a chat-completions endpoint."""

import json
from urllib.parse import urlsplit

from ciri_core import ModelError, Prompt, one_line

from .connections import Call, import_aiohttp
from .replies import Assembly
from .target import Target
from .wire import Dialect, encode_request

warm_up = import_aiohttp


async def stream(call: Call, dialect: Dialect, prompt: Prompt) -> None:
    target = call.target
    parts = urlsplit(target.url)
    url = parts._replace(path=f"{parts.path}/chat/completions").geturl()
    headers = {"Content-Type": "application/json", "User-Agent": "ciri"}
    if target.key:
        headers["Authorization"] = f"Bearer {target.key}"
    body, events = encode_request(target.model, dialect, prompt), Events()
    async with call.send("POST", url, headers, body) as response:
        async for data in call.read(response):
            for event in events.feed(data):
                _take(event, target, call.assembly)
    for event in events.feed(b""):
        _take(event, target, call.assembly)


class Events:
    """Splits a body into its server-sent events. A body with none, from a server that ignores `stream`, is one."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []
        self._other: list[bytes] | None = []
        self._after_return = False

    def feed(self, data: bytes) -> list[bytes]:
        """The events that this completes. No data means the end of the body."""
        ended, skip = not data, self._after_return and data.startswith(b"\n")
        self._after_return = data.endswith(b"\r")
        events = []
        for piece in (b"\n\n" if ended else data[skip:]).splitlines(keepends=True):
            self._unfinished.append(piece)
            if not piece.endswith((b"\n", b"\r")):
                break
            line = b"".join(self._unfinished).rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf")
            self._unfinished.clear()
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
                self._other = None
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
            elif self._other is not None and not line.startswith(b":"):
                self._other.append(line)
        if ended and self._other:
            events.append(b"\n".join(self._other).strip())
        return [event for event in events if event]


def _take(event: bytes, target: Target, assembly: Assembly) -> None:
    if event == b"[DONE]":
        assembly.closed = True
        return
    text = event.decode(errors="replace")
    try:
        assembly.add(json.loads(text))
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        # A fragment of JSON was cut on its way. Anything else comes from the wrong kind of server.
        problem = f"{target.name}: the server sent what is not a chat completion: {one_line(text, 200)}"
        raise ModelError(problem, transient=text.startswith("{")) from None
