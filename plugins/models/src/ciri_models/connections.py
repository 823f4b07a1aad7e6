"""The one pool of connections that a thread's agents share."""

import resource
import ssl
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from ciri_core import Thread

if TYPE_CHECKING:
    import aiohttp

# macOS allows no more, and starts at 256. Linux starts at 1,024.
_OPEN_FILES = 10_240


async def session_of(thread: Thread) -> "aiohttp.ClientSession":
    return await thread.own("The connection to the model", _session)


def _session() -> "aiohttp.ClientSession":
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
