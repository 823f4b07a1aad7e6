"""The one connection to the user's browser, and ciri's own tabs in it. No other tab is ever touched."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial

from playwright.async_api import Browser, Dialog, Error, Page, Response

from ciri_core import Thread, ToolError, one_line

from . import chrome
from .idle import PATIENCE_SECONDS, Traffic
from .settings import BROWSER
from .view import View

KEY = "the user's browser"


def open_tabs(thread: Thread) -> dict[str, Tab]:
    """For the thread's stash: its tabs, by task."""
    return {}


class Tab:
    """One agent's place in the browser: a page, and the windows that it opened."""

    def __init__(self) -> None:
        self._pages: dict[Page, Traffic] = {}
        #: Calls in one reply take turns, in their order.
        self.turn = asyncio.Lock()
        self.permitted_url = ""
        #: Each page as it was last shown. One page's target ids mean something else in another.
        self.views: dict[Page, View] = {}
        self._window_coming = False
        #: The answer to the latest navigation.
        self.response: Response | None = None
        #: What dialogs said since the page was last shown.
        self.dialogs: list[str] = []
        #: The dialogs that wait for the user's answer.
        self.questions: list[Dialog] = []
        self._asked = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return bool(self._pages)

    @property
    def page(self) -> Page:
        """The newest that is still open."""
        if not self._pages:
            raise ToolError("Your tab was closed. Use browser_open.")
        return next(reversed(self._pages))

    async def adopt(self, page: Page) -> None:
        def on_window_open(_: object) -> None:
            self._window_coming = True

        def on_response(response: Response) -> None:
            if response.request.is_navigation_request() and response.frame is page.main_frame:
                self.response = response

        def on_close(page: Page) -> None:
            self._pages.pop(page, None)
            self.views.pop(page, None)
            self.questions[:] = [dialog for dialog in self.questions if dialog.page is not page]

        self._pages[page], self._window_coming = Traffic(page), False
        page.on("popup", self.adopt)
        page.on("response", on_response)
        page.on("dialog", self._on_dialog)
        page.on("close", on_close)
        with suppress(Error):  # Playwright tells of a new window only once its server has answered.
            session = await page.context.new_cdp_session(page)
            session.on("Page.windowOpen", on_window_open)
            await session.send("Page.enable")

    async def settle(self) -> bool:
        """Whether it went idle in time. A window that opens meanwhile is waited for as well."""
        page = self.page
        idle = await self._pages[page].settle()
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                while self._window_coming:
                    await asyncio.sleep(0.05)
        self._window_coming = False
        return idle if self.page is page else await self._pages[self.page].settle()

    async def close(self) -> None:
        await asyncio.gather(*(page.close() for page in list(self._pages)), return_exceptions=True)

    async def wait_for_question(self) -> None:
        while not self.questions:
            self._asked.clear()
            await self._asked.wait()

    async def _on_dialog(self, dialog: Dialog) -> None:
        if dialog.type != "alert":
            self.questions.append(dialog)
            self._asked.set()
            return
        self.dialogs.append(f"(alert dialog, closed) {one_line(dialog.message, 500)}")
        with suppress(Error):
            await dialog.accept()


async def new_page(thread: Thread) -> Page:
    connect = partial(thread.own, KEY, lambda: _session(thread), grace=chrome.CLOSE_SECONDS)
    browser = await connect()
    if not browser.is_connected():  # The user closed it, and may have opened it again.
        await thread.release(KEY)
        browser = await connect()
    finished = {task.id for task in thread.main.walk() if task.parent and not task.unfinished}
    await asyncio.gather(*(tab.close() for task, tab in thread.stash(open_tabs).items() if task in finished))
    return await browser.contexts[0].new_page()  # Only the first context has the user's logins.


@asynccontextmanager
async def _session(thread: Thread) -> AsyncIterator[Browser]:
    async with _reach(thread) as browser:
        # With no listener, Playwright would dismiss the dialogs of the user's own tabs.
        browser.contexts[0].on("dialog", lambda dialog: None)
        try:
            yield browser
        finally:
            await asyncio.gather(*(tab.close() for tab in thread.stash(open_tabs).values()))


def _reach(thread: Thread) -> AbstractAsyncContextManager[Browser]:
    profile = chrome.chosen_profile(thread.app)
    if address := thread.app.setting(BROWSER).cdp_url or chrome.debugging_address(profile):
        return chrome.connected(address)
    if chrome.is_in_use(profile):
        raise ToolError(f"A browser is running on {profile}. The user must close it, or {chrome.ALLOW_DEBUGGING}.")
    return chrome.started(thread.app, profile, *(() if chrome.has_screen() else ("--headless",)))
