"""One call to a chat-completions endpoint."""

import asyncio
import json
from collections.abc import AsyncIterator
from functools import cache
from urllib.parse import urlsplit

from ciri_core import ModelError, Prompt, Thread, one_line

from .connections import import_aiohttp, session_of
from .failures import failure
from .replies import Assembly
from .target import Target
from .wire import Dialect, encode_request

warm_up = import_aiohttp

_LONGEST_ERROR = 64_000


async def stream(thread: Thread, target: Target, dialect: Dialect, prompt: Prompt, assembly: Assembly) -> None:
    """Feeds the reply to `assembly`. Raises `TimeoutError` if the server goes silent."""
    session = await session_of(thread)
    import aiohttp

    url, proxy, place = _route(target.url)
    headers = {"Content-Type": "application/json", "User-Agent": "ciri"}
    if target.key:
        headers["Authorization"] = f"Bearer {target.key}"
    body = encode_request(target.model, dialect, prompt)
    try:
        async with (
            asyncio.timeout(assembly.patience) as idle,
            session.post(url, data=body, headers=headers, proxy=proxy, allow_redirects=False) as response,
        ):
            if response.status >= 300:
                text = (await response.read())[:_LONGEST_ERROR].decode(errors="replace")
                raise failure(target, response.status, text or response.reason or "", response.headers)
            events, now = Events(), asyncio.get_running_loop().time
            async for data in _with_end(response.content.iter_any()):
                for event in events.feed(data):
                    _take(event, target, assembly)
                idle.reschedule(now() + assembly.patience)
    except (aiohttp.ClientSSLError, aiohttp.InvalidURL, ValueError) as error:
        raise ModelError(f"{target.name}: cannot connect to {place}: {error}") from None
    except aiohttp.ClientConnectorError as error:
        raise ModelError(f"{target.name}: cannot reach {place}: {error.strerror}", transient=True) from None
    except aiohttp.ClientError as error:
        if not assembly.finished:
            raise ModelError(f"{target.name}: the connection to {place} broke: {error}", transient=True) from None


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


async def _with_end(body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for data in body:
        yield data
    yield b""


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


@cache
def _route(base_url: str) -> tuple[str, str | None, str]:
    """The address to call, the proxy for it, and how to name both in an error."""
    # aiohttp's `trust_env` would look these up in a thread for each call, and send passwords from `.netrc`.
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(base_url), getproxies()
    url = parts._replace(path=f"{parts.path}/chat/completions").geturl()
    host = parts.netloc.rpartition("@")[2]
    if not (proxy := proxies.get(parts.scheme) or proxies.get("all")) or proxy_bypass(host):
        return url, None, host
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    return url, proxy, f"{host} through the proxy {urlsplit(proxy).netloc.rpartition('@')[2]}"
