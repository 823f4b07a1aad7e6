"""HTTP for every format: one pool for a thread's agents, proxies, and what a failed connection means."""

from __future__ import annotations

import io
import resource
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ciri_core import ModelError, Unavailable

from .certificates import import_aiohttp
from .dialect import Call
from .failures import KeyRefused, failure

if TYPE_CHECKING:
    import aiohttp
    import yarl

HEADERS = {"Content-Type": "application/json", "User-Agent": "ciri"}
# macOS allows no more, and starts at 256. Linux starts at 1,024.
_OPEN_FILES = 10_240
# aiohttp warns of a larger body unless it is a file.
_LARGE = 2**20


@dataclass
class _Pool:
    session: aiohttp.ClientSession
    #: The addresses that have answered in this thread, and the keys that each has taken. Until then, a failure
    #: is more likely a wrong setting than an outage.
    answered: dict[str, set[str]] = field(default_factory=dict)


@asynccontextmanager
async def send(
    call: Call,
    method: str,
    url: str | yarl.URL,
    headers: Mapping[str, str],
    body: bytes,
    on_sending: Callable[[], None] = lambda: None,
) -> AsyncIterator[aiohttp.ClientResponse]:
    """A successful response. Anything else, even a redirect, is a `ModelError`."""
    pool = await call.thread.own("The connection to the model", _pool)
    import aiohttp

    target, (proxy, place) = call.target, _route(url)

    def unreachable(cause: object) -> ModelError:
        text = f"{target.name}: cannot reach {place}: {cause}"
        return ModelError(text, outage=True) if place in pool.answered else Unavailable(text)

    on_sending()
    data = io.BytesIO(body) if len(body) > _LARGE else body
    try:
        async with pool.session.request(
            method, url, data=data, headers=headers, proxy=proxy, allow_redirects=False
        ) as response:
            keys = pool.answered.setdefault(place, set())
            if response.status >= 300:
                text = await response.text(encoding="utf-8", errors="replace")
                error = failure(target, response.status, text or response.reason or "", response.headers)
                raise Unavailable(str(error)) if isinstance(error, KeyRefused) and target.key not in keys else error
            keys.add(target.key)
            yield response
    except (aiohttp.ClientSSLError, ValueError) as error:
        raise unreachable(error) from None
    except aiohttp.ClientHttpProxyError as error:
        raise unreachable(error.message) from None
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise unreachable(error.strerror or "timed out") from None
    except aiohttp.ClientError as error:
        text = f"{target.name}: the connection to {place} broke: {error}"
        raise ModelError(text, transient=True, outage=place in pool.answered) from None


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


@asynccontextmanager
async def _pool() -> AsyncIterator[_Pool]:
    import_aiohttp()
    import aiohttp

    # Past the limit, calls queue, which leaves files for tools and the journal.
    connector = aiohttp.TCPConnector(limit=_allow_open_files() * 3 // 4, keepalive_timeout=60)
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=30)
    async with aiohttp.ClientSession(
        connector=connector, timeout=timeout, cookie_jar=aiohttp.DummyCookieJar()
    ) as session:
        yield _Pool(session)


def _allow_open_files() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        return wanted
    return soft
