"""Carries litellm's requests over ciri's own connections.

Left to itself it follows redirects with the key, rewords providers' errors and leaves its sessions open.
"""

import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import aiohttp
import httpx
import yarl
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

from ciri_core import ModelError

from .connections import Call

# aiohttp sees to these itself.
_FRAMING = ("accept-encoding", "content-encoding", "content-length", "transfer-encoding", "connection")
_FINISH_REASON = re.compile(rb'"finish_reason"\s*:\s*"\w')


@dataclass
class Carried:
    """What became of one call's requests."""

    call: Call
    responses: AsyncExitStack
    answered: bool = False
    failure: ModelError | None = None
    #: A chat-completions stream has not yet given a finish reason. litellm takes `[DONE]` for one.
    lacks_finish: bool = False


_carried: ContextVar[Carried] = ContextVar("carried")


def install() -> None:
    """Every client that litellm makes gets its transport from this one method."""
    AsyncHTTPHandler.create_async_transport = staticmethod(lambda *_, **__: _Transport())  # type: ignore[method-assign,assignment]


@asynccontextmanager
async def carrying(call: Call) -> AsyncIterator[Carried]:
    async with AsyncExitStack() as responses:
        token = _carried.set(carried := Carried(call, responses))
        try:
            yield carried
        finally:
            _carried.reset(token)


class _Transport(httpx.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        carried = _carried.get()
        headers = {name: value for name, value in request.headers.items() if name not in _FRAMING}
        # AWS signs the address as it is written.
        url = yarl.URL(str(request.url), encoded=True)
        try:
            sending = carried.call.send(request.method, url, headers, await request.aread())
            response = await carried.responses.enter_async_context(sending)
        except ModelError as error:
            carried.failure = error
            raise
        carried.answered, carried.failure = True, None
        carried.lacks_finish = url.path.endswith("/chat/completions")
        kept = [(name, value) for name, value in response.raw_headers if name.decode().lower() not in _FRAMING]
        return httpx.Response(response.status, headers=kept, stream=_Body(carried, response))


@dataclass
class _Body(httpx.AsyncByteStream):
    carried: Carried
    response: aiohttp.ClientResponse

    async def __aiter__(self) -> AsyncIterator[bytes]:
        recent = b""
        try:
            async for data in self.carried.call.read(self.response):
                if self.carried.lacks_finish:
                    recent = recent[-40:] + data
                    self.carried.lacks_finish = not _FINISH_REASON.search(recent)
                yield data
        except ModelError as error:
            self.carried.failure = error
            raise
