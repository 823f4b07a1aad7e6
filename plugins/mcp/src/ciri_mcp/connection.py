"""One open connection, on the MCP SDK. Importing this module takes over a second."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from http.client import responses
from typing import Any

from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import UNSUPPORTED_PROTOCOL_VERSION, CallToolResult, Implementation, ToolListChangedNotification
from pydantic import ValidationError

from ciri_core import CiriError, ToolError, one_line

from .definitions import Endpoint, Toolkit
from .listings import Listing, Remote
from .processes import ServerProcess
from .schemas import usable_tools
from .transports import over_http, over_pipes

_MOST_PAGES = 1000
_ALIVE_SECONDS = 2

# Without a handler, the SDK's tracebacks would land in the user's terminal. Each failure also reaches us.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Forgotten(ToolError):
    """A server no longer has our session, so the call did not run."""


class Connection:
    def __init__(self, toolkit: Toolkit, process: ServerProcess | None, on_listing: Callable[[Listing], None]) -> None:
        self._toolkit, self._process, self._on_listing = toolkit, process, on_listing
        self._client: Client
        self._status = 200
        self._lost = False
        self._listing_tools = asyncio.Lock()
        self._page = Listing()
        self.listing = Listing()
        self.opened_at = 0.0

    @property
    def lost(self) -> bool:
        return self._lost or bool(self._process and self._process.ended)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        seconds = self._toolkit.timeouts.startup
        try:
            async with asyncio.timeout(seconds) as deadline, AsyncExitStack() as stack:
                self._client = await self._greet(stack)
                await self._list_tools()
                deadline.reschedule(None)
                self.opened_at = time.monotonic()
                yield
        except Exception as error:
            if self.opened_at:
                return  # The calls that were under way report it, and the next one connects again.
            if deadline.expired():
                raise CiriError(self._with_log(f"it did not start within {seconds:g} s.")) from None
            raise CiriError(await self._explain(error)) from None
        finally:
            self._lost = True

    async def call(
        self, tool: Remote, arguments: Mapping[str, Any], on_progress: Callable[[float, float | None], None]
    ) -> CallToolResult:
        """Cancelling this tells the server so, and leaves the connection usable."""
        seconds, failed = self._toolkit.timeouts.call, f"The toolkit {self._toolkit.name} failed"

        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            with suppress(RuntimeError):  # The call has just ended.
                deadline.reschedule(asyncio.get_running_loop().time() + seconds)
                on_progress(progress, total)

        named = {tool.renamed.get(name, name): value for name, value in arguments.items()}
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await self._client.call_tool(tool.name, named, progress_callback=progressed)
        except TimeoutError:
            await self.check(_ALIVE_SECONDS)
            cause = self._with_log(f"it did not answer within {seconds:g} s, and may have acted all the same.")
            raise ToolError(f"{failed}: {cause}") from None
        except Exception as error:
            # With a cause it is a network error, after which the HTTP transport stays open.
            forgotten = isinstance(error, SessionNotFoundError)
            self._lost |= forgotten or (isinstance(error, ConnectionClosedError) and not error.__cause__)
            raise (Forgotten if forgotten else ToolError)(f"{failed}: {await self._explain(error)}") from None

    async def check(self, seconds: float) -> None:
        """Lists the tools again. A server that cannot do that is lost."""
        try:
            await asyncio.wait_for(self._list_tools(), seconds)
        except Exception:
            self._lost = True

    async def _greet(self, stack: AsyncExitStack) -> Client:
        def client(transport: Any, mode: str) -> Client:
            return Client(
                transport,
                mode=mode,
                client_info=Implementation(name="ciri", version="1"),
                middleware=[self._repair],
                message_handler=self._notified,
                validate_tool_results=False,
                cache=None,
            )

        if isinstance(endpoint := self._toolkit.server, Endpoint):
            transport = over_http(endpoint, lambda status: setattr(self, "_status", status))
            return await stack.enter_async_context(client(transport, "legacy" if endpoint.legacy_sse else "auto"))
        # An older server may ignore the newer greeting, which costs ten seconds, so the handshake goes first.
        assert self._process
        try:
            return await stack.enter_async_context(client(over_pipes(self._process), "legacy"))
        except Exception as error:
            if getattr(_innermost(error), "code", None) != UNSUPPORTED_PROTOCOL_VERSION:
                raise
        return await stack.enter_async_context(client(over_pipes(self._process), "auto"))

    async def _list_tools(self) -> None:
        async with self._listing_tools:
            listing, cursor = Listing(), None
            seen: set[str | None] = set()
            while self._client.server_capabilities.tools is not None and cursor not in seen:
                if len(seen) == _MOST_PAGES:
                    raise CiriError(f"its list of tools has more than {_MOST_PAGES} pages.")
                seen.add(cursor)
                cursor = (await self._client.list_tools(cursor=cursor)).next_cursor or None
                listing.tools.update(self._page.tools)
                listing.dropped.update(self._page.dropped)
            self.listing = listing
            self._on_listing(listing)

    async def _repair(self, message: Any, call_next: Any) -> dict[str, Any]:
        """The SDK refuses a whole page for one loose tool, so pages are mended before it sees them."""
        result: dict[str, Any] = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        self._page = page = await asyncio.to_thread(usable_tools, result["tools"])
        return {**result, "tools": [{"name": t.name, "inputSchema": t.schema} for t in page.tools.values()]}

    async def _notified(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification) and hasattr(self, "_client"):
            with suppress(Exception):  # The earlier list stays.
                await self._list_tools()

    async def _explain(self, error: BaseException) -> str:
        error = _innermost(error)
        if self._process and (self._process.ended or isinstance(error, ConnectionClosedError)):
            return self._with_log(await self._process.ending())
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            return f"its answer is not valid MCP: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            return f"it cannot be reached: {str(error.__cause__) or type(error.__cause__).__name__}"
        cause = one_line(error.message if isinstance(error, MCPError) else str(error) or type(error).__name__, 2000)
        if self._status in (401, 403):
            return f'it answered HTTP {self._status} {responses[self._status]}. Check the token in its "headers".'
        return f"it answered HTTP {self._status}: {cause}" if self._status >= 400 else self._with_log(cause)

    def _with_log(self, cause: str) -> str:
        return self._process.log.explain(cause) if self._process else cause


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
