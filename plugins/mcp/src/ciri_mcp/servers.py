"""A thread's connections: one a server, shared by its agents, opened on first need and again when lost."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from ciri_core import CiriError, Progressed, Thread

from .definitions import Command, Folder, Toolkit
from .listings import Listing, recall, remember
from .processes import Log, start_server

if TYPE_CHECKING:
    from .connection import Connection

# A failure that took this long, or a timeout, is remembered. Requests then wait only briefly for that server.
_SLOW_SECONDS = 10
_BRIEF_SECONDS = 3


async def known_tools(thread: Thread, toolkit: Toolkit) -> Listing:
    """From the cache if possible, so that a toolkit costs nothing until it is used."""
    if isinstance(toolkit.server, Folder):
        from .data_folders import data_folder

        # Data that an older ciri left in the cache is saved now, even if the toolkit is not called.
        data_folder(thread.app, toolkit, toolkit.server)
    if not (kept := recall(thread.app, toolkit)):
        return (await connect(thread, toolkit)).listing
    if not kept.slow_failure:
        return kept
    try:
        # The thread owns the attempt, so it goes on, and a server that comes up late is there next time.
        return (await asyncio.wait_for(connect(thread, toolkit), _BRIEF_SECONDS)).listing
    except TimeoutError:
        raise CiriError(kept.slow_failure) from None


async def current_tools(thread: Thread, toolkit: Toolkit) -> Listing:
    """From the server itself, which shows that it answers now."""
    asked = time.monotonic()
    connection = await connect(thread, toolkit)
    if connection.opened_at < asked:
        await connection.check(toolkit.timeouts.startup)
    return (await connect(thread, toolkit)).listing


async def connect(thread: Thread, toolkit: Toolkit) -> Connection:
    versions: dict[str, str] = await thread.own("toolkit versions", lambda: nullcontext({}))
    key = f"toolkit {toolkit.name} {toolkit.fingerprint}"
    earlier, versions[toolkit.name] = versions.get(toolkit.name, key), key
    if earlier != key:
        await thread.release(earlier)
    opener = partial(open_connection, thread, toolkit)
    if (connection := await thread.own(key, opener)).lost:
        await thread.release(key)
        connection = await thread.own(key, opener)
    return connection


@asynccontextmanager
async def open_connection(thread: Thread, toolkit: Toolkit) -> AsyncIterator[Connection]:
    """Builds, starts and connects. Raises `CiriError` with the cause and the end of the server's log."""
    app, server, process, started = thread.app, toolkit.server, None, time.monotonic()
    async with AsyncExitStack() as stack:
        try:
            if isinstance(server, Folder):
                server = await _build(thread, toolkit, server)
            if isinstance(server, Command):
                process = await stack.enter_async_context(start_server(app, server, Log(app, toolkit.name)))
            # The SDK loads while the server starts, and without holding up other agents.
            sdk = await asyncio.to_thread(import_module, f"{__package__}.connection")
            connection: Connection = sdk.Connection(toolkit, process, partial(remember, app, toolkit))
            await stack.enter_async_context(connection.open())
        except (CiriError, OSError, ValueError) as error:  # The last is a variable that no process can be given.
            slow = time.monotonic() - started >= min(_SLOW_SECONDS, toolkit.timeouts.startup)
            if slow and not recall(app, toolkit):
                remember(app, toolkit, Listing(slow_failure=str(error)))
            raise CiriError(str(error)) from None
        yield connection


async def _build(thread: Thread, toolkit: Toolkit, folder: Folder) -> Command:
    from .builds import build, is_built
    from .data_folders import data_folder
    from .folders import declared_secrets

    name, cwd = toolkit.name, folder.scratch or data_folder(thread.app, toolkit, folder)
    if missing := [secret for secret in declared_secrets(folder.path) if secret not in folder.env]:
        thread.app.warn(f"The toolkit {name} may need {', '.join(missing)} in {folder.path / '.env'}.")
    if is_built(thread.app, folder):
        return await build(thread.app, folder, cwd)
    label = f"Building the toolkit {name}"
    thread.emit(Progressed(thread.main.id, label, 0, None))
    try:
        return await build(thread.app, folder, cwd)
    finally:
        thread.emit(Progressed(thread.main.id, label, 1, 1))
