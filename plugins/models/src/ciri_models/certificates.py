"""Imports aiohttp without its reading every root certificate twice, which is a tenth of a short run."""

import ssl
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any


def import_aiohttp() -> None:
    """Each of its two contexts then reads them when it is first used. `ssl` is changed only during the import."""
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
