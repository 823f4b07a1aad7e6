"""Downloads from Hugging Face that go on where they stopped, which its own client's do not."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import aiohttp

from ciri_core import ModelError

_SECONDS_OF_SILENCE = 300
_PIECE = 1 << 22


class Refused(ModelError):
    """The hub does not have this, or will not give it."""


@dataclass(frozen=True)
class RemoteFile:
    name: str
    #: It names a commit, so that a resumed download cannot mix two versions.
    url: str
    size: int
    #: Known for large files.
    sha256: str | None


class Hub:
    def __init__(self, session: aiohttp.ClientSession, env: Mapping[str, str]) -> None:
        self._session = session
        self._endpoint = env.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        self._headers = {"Accept-Encoding": "identity"}
        if token := env.get("HF_TOKEN"):
            self._headers["Authorization"] = f"Bearer {token}"

    async def listing(self, repository: str) -> tuple[str, list[str]]:
        """The latest commit, and the names of its files."""
        async with self._request("GET", f"{self._endpoint}/api/models/{repository}") as response:
            try:
                info = await response.json(content_type=None)
                return quote(info["sha"], safe=""), [file["rfilename"] for file in info["siblings"]]
            except (ValueError, KeyError, TypeError):
                raise Refused(f"{response.url} is not a model's listing") from None

    async def describe(self, repository: str, commit: str, name: str) -> RemoteFile:
        url = f"{self._endpoint}/{repository}/resolve/{commit}/{quote(name)}"
        async with self._request("HEAD", url) as response:
            # The hub describes a large file as it redirects to its store, whose own ETag is another hash.
            hub = (*response.history, response)
            etag = next((r.headers["X-Linked-ETag"] for r in hub if "X-Linked-ETag" in r.headers), None)
            digest = re.search(
                r"\b[0-9a-f]{64}\b", etag or ("" if response.history else hub[0].headers.get("ETag", ""))
            )
            return RemoteFile(name, url, response.content_length or 0, digest[0] if digest else None)

    async def download(self, file: RemoteFile, target: Path, advance: Callable[[int], None]) -> None:
        """Adds to `target` whatever it lacks, and checks all of it. `advance` takes the bytes that it has."""
        digest = hashlib.sha256()
        with target.open("a+b") as stream:
            stream.seek(0)
            while piece := stream.read(_PIECE):
                await asyncio.to_thread(digest.update, piece)
                advance(stream.tell())
            if not stream.tell() or stream.tell() != file.size:
                resumes = 0 < stream.tell() < file.size
                async with self._request("GET", file.url, stream.tell() if resumes else 0) as response:
                    if response.status != 206:
                        stream.truncate(stream.seek(0))
                        digest = hashlib.sha256()
                    async for piece in response.content.iter_any():
                        stream.write(piece)
                        digest.update(piece)
                        advance(stream.tell())
        if file.sha256 not in (None, digest.hexdigest()):
            target.unlink()
            raise ModelError(f"{file.name} arrived damaged: its checksum is wrong. Run again to download it afresh.")

    @asynccontextmanager
    async def _request(self, method: str, url: str, start: int = 0) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = self._headers | ({"Range": f"bytes={start}-"} if start else {})
        timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=_SECONDS_OF_SILENCE)
        try:
            async with self._session.request(method, url, headers=headers, timeout=timeout) as response:
                if response.status == 429 or response.status >= 500:
                    raise ModelError(f"{url} answered {response.status}", transient=True)
                if response.status >= 400:
                    raise Refused(f"{url} answered {response.status}")
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "it went silent"
            raise ModelError(f"The model's download from {self._endpoint} stopped: {cause}", transient=True) from None
