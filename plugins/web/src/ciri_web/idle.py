"""Waits for a page's network to go quiet. Playwright's own wait holds only for a page's first load."""

import asyncio
import time

from playwright.async_api import Page, Request

_QUIET_SECONDS = 0.5
PATIENCE_SECONDS = 8.0
STILL_BUSY = "The page was still loading when it was read."


class Traffic:
    def __init__(self, page: Page) -> None:
        self._open: set[Request] = set()
        self._last = 0.0
        page.on("request", self._began)
        page.on("requestfinished", self._ended)
        page.on("requestfailed", self._ended)

    async def settle(self) -> bool:
        """Whether the page went idle in time."""
        self._last = began = time.monotonic()
        while self._open or time.monotonic() - self._last < _QUIET_SECONDS:
            if time.monotonic() - began > PATIENCE_SECONDS:
                self._open.clear()  # A long poll is waited for only once.
                return False
            await asyncio.sleep(0.05)
        return True

    def _began(self, request: Request) -> None:
        if request.resource_type not in ("eventsource", "media"):
            self._open.add(request)

    def _ended(self, request: Request) -> None:
        self._open.discard(request)
        self._last = time.monotonic()
