"""HTTP for both transports: one pool for a thread's agents, proxies, and a watch for silence."""

from __future__ import annotations

import asyncio
import io
import resource
import ssl
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ciri_core import ModelError, Thread

from .failures import failure
from .replies import Assembly
from .target import Target

if TYPE_CHECKING:
    import aiohttp
    import yarl

# macOS allows no more, and starts at 256. Linux starts at 1,024.
_OPEN_FILES = 10_240
# aiohttp warns of a larger body unless it is a file.
_LARGE = 2**20


@dataclass
class Call:
    """One attempt to get a reply."""

    thread: Thread
    target: Target
    assembly: Assembly
    idle: asyncio.Timeout

    def expect_more(self) -> None:
        """Starts the wait for the server anew."""
        if not self.idle.expired():
            self.idle.reschedule(asyncio.get_running_loop().time() + self.assembly.patience)

    @asynccontextmanager
    async def send(
        self, method: str, url: str | yarl.URL, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response. Anything else, even a redirect, is a `ModelError`."""
        session = await self.thread.own("The connection to the model", _session)
        import aiohttp

        name, (proxy, place) = self.target.name, _route(url)
        self.expect_more()
        try:
            async with session.request(
                method,
                url,
                data=io.BytesIO(body) if len(body) > _LARGE else body,
                headers=headers,
                proxy=proxy,
                allow_redirects=False,
            ) as response:
                if response.status >= 300:
                    text = await response.text(encoding="utf-8", errors="replace")
                    raise failure(self.target, response.status, text or response.reason or "", response.headers)
                yield response
        except (aiohttp.ClientSSLError, ValueError) as error:
            raise ModelError(f"{name}: cannot connect to {place}: {error}") from None
        except aiohttp.ClientHttpProxyError as error:
            raise ModelError(f"{name}: cannot reach {place}: {error.message}", transient=error.status >= 500) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = error.strerror or "timed out"
            raise ModelError(f"{name}: cannot reach {place}: {cause}", transient=True) from None
        except aiohttp.ClientError as error:
            raise ModelError(f"{name}: the connection to {place} broke: {error}", transient=True) from None

    async def read(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        """The body as it arrives. A connection that breaks after the whole reply has only ended."""
        import aiohttp

        try:
            async for data in response.content.iter_any():
                yield data
                self.expect_more()
        except aiohttp.ClientError:
            if not self.assembly.finished:
                raise ModelError(f"{self.target.name}: the reply was cut off on its way", transient=True) from None


@lru_cache(maxsize=64)
def _route(url: str | yarl.URL) -> tuple[str | None, str]:
    """The proxy for an address, and how to name both in an error."""
    # aiohttp's `trust_env` would look these up in a thread for each call, and send passwords from `.netrc`.
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(str(url)), getproxies()
    host = parts.netloc.rpartition("@")[2]
    if not (proxy := proxies.get(parts.scheme) or proxies.get("all")) or proxy_bypass(host):
        return None, host
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    return proxy, f"{host} through the proxy {urlsplit(proxy).netloc.rpartition('@')[2]}"


def _session() -> aiohttp.ClientSession:
    import_aiohttp()
    import aiohttp

    # Past the limit, calls queue, which leaves files for tools and the journal.
    connector = aiohttp.TCPConnector(limit=_allow_open_files() * 3 // 4, keepalive_timeout=60)
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def _allow_open_files() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        return wanted
    return soft


def import_aiohttp() -> None:
    """On import, aiohttp reads every root certificate twice. Here each context reads them when it is first used."""
    if "aiohttp" in sys.modules:
        return
    load = ssl.SSLContext.set_default_verify_paths

    def postpone(context: ssl.SSLContext) -> None:
        load_once = cache(partial(load, context))

        def wrap(method: Callable[..., object], *arguments: Any, **options: Any) -> object:
            load_once()
            return method(*arguments, **options)

        for name in ("wrap_bio", "wrap_socket"):
            setattr(context, name, partial(wrap, getattr(context, name)))

    ssl.SSLContext.set_default_verify_paths = postpone  # type: ignore[method-assign,assignment]
    try:
        import aiohttp  # noqa: F401
    finally:
        ssl.SSLContext.set_default_verify_paths = load  # type: ignore[method-assign]
