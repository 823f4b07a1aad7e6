"""Puts a repository's model in the cache: its published GGUF, or else its safetensors, converted."""

import asyncio
import errno
import fcntl
import json
import re
import shutil
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from ciri_core import Context, ModelError, spawn

from .architectures import check_network, pre_tokenizer
from .hub import Hub, Refused
from .sources import Source

_QUANTISATIONS = ("q4_0", "q4_k_m", "q4_k_s", "q5_k_m", "q8_0")
# Parts of a split model, and the vision half of one.
_NOT_A_MODEL = re.compile(r"-\d+-of-\d+\.gguf$|mmproj", re.IGNORECASE)
_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
# The most that a converted model takes, as a share of its 16-bit weights.
_CONVERTED_SHARE = 0.55


async def fetch(context: Context, source: Source) -> None:
    """Unfinished work stays in a folder beside the model's file, for the next run to go on with."""
    if source.file.exists() or not source.repositories:
        return
    try:
        # The store's links are signed, and quoting them afresh would break them.
        async with (
            _alone(context, source),
            aiohttp.ClientSession(trust_env=True, requote_redirect_url=False) as session,
        ):
            if not source.file.exists():
                await _fetch_first(context, Hub(session, context.app.env), source)
    except OSError as error:
        remedy = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Mend that"
        raise ModelError(
            f"Cannot keep {source.name} in {source.file.parent}: {error.strerror}. {remedy}, or set CIRI_CACHE to "
            "another folder."
        ) from None


def best_gguf(names: Sequence[str]) -> str | None:
    def rank(name: str) -> tuple[int, int]:
        return next((n for n, kind in enumerate(_QUANTISATIONS) if kind in name.lower()), sys.maxsize), len(name)

    return min((n for n in names if n.lower().endswith(".gguf") and not _NOT_A_MODEL.search(n)), key=rank, default=None)


@asynccontextmanager
async def _alone(context: Context, source: Source) -> AsyncIterator[None]:
    source.file.parent.mkdir(parents=True, exist_ok=True)
    with source.file.with_suffix(".lock").open("w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                context.app.warn(f"Waiting for another download of {source.name}.")
                await asyncio.sleep(0.2)
        yield


async def _fetch_first(context: Context, hub: Hub, source: Source) -> None:
    unfinished, refusals = source.file.with_suffix(".partial"), []
    for repository in source.repositories:
        try:
            commit, names = await hub.listing(repository)
            made = await _Fetch(context, hub, repository, commit, unfinished / commit).model(names)
        except Refused as refusal:
            refusals.append(str(refusal))
        else:
            made.replace(source.file)
            await asyncio.to_thread(shutil.rmtree, unfinished)
            return
    raise ModelError(
        f"Cannot download {source.name}: {'; '.join(refusals)}. Check the name. A gated model needs HF_TOKEN."
    )


class _Fetch:
    def __init__(self, context: Context, hub: Hub, repository: str, commit: str, folder: Path) -> None:
        self._context, self._hub, self._repository, self._commit = context, hub, repository, commit
        self._folder = folder

    async def model(self, names: Sequence[str]) -> Path:
        if published := best_gguf(names):
            await self._download([published], f"Downloading {self._repository}")
            return self._folder / Path(published).name
        weights = [name for name in names if re.fullmatch(r"model[\w-]*\.safetensors", name)]
        if not weights or not {"config.json", "tokenizer.json"} <= set(names):
            raise ModelError(f"{self._repository} has neither a single-file GGUF nor safetensors to convert.")
        await self._download([name for name in _DESCRIPTIONS if name in names])
        try:
            check_network(json.loads((self._folder / "config.json").read_bytes()))
            pre_tokenizer(json.loads((self._folder / "tokenizer.json").read_bytes()))
        except ValueError as error:
            shutil.rmtree(self._folder)
            raise ModelError(f"Cannot convert {self._repository}: {error}. Name a repository of GGUF files.") from None
        await self._download(weights, f"Downloading {self._repository}", spare=_CONVERTED_SHARE)
        return await self._convert()

    async def _download(self, names: Sequence[str], label: str = "", spare: float = 0) -> None:
        files = [await self._hub.describe(self._repository, self._commit, name) for name in names]
        self._folder.mkdir(parents=True, exist_ok=True)
        total, before, shown = sum(file.size for file in files), 0, -1
        needed = total * (1 + spare) - sum(path.stat().st_size for path in self._folder.iterdir())
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise OSError(errno.ENOSPC, f"it needs {needed / 1e9:,.1f} GB, and the disk has {free / 1e9:,.1f} GB free")

        def advance(have: int) -> None:
            nonlocal shown
            if label and total and (step := 200 * (before + have) // total) != shown:
                shown = step
                self._context.progress(label, before + have, total)

        for file in files:
            await self._hub.download(file, self._folder / Path(file.name).name, advance)
            before += file.size

    async def _convert(self) -> Path:
        """In a child process, which can be stopped at once."""
        target, pipe = self._folder / "converted.gguf", asyncio.subprocess.PIPE
        command = (sys.executable, "-P", "-m", f"{__package__}.convert", self._folder, target)
        async with spawn(*command, stdout=pipe, stderr=pipe, env=self._context.app.command_env()) as process:
            assert process.stdout and process.stderr
            errors = asyncio.ensure_future(process.stderr.read())
            async for line in process.stdout:
                self._context.progress(f"Converting {self._repository}", int(line), 100)
            cause = (await errors).decode(errors="replace").strip().rpartition("\n")[2]
            if await process.wait():
                full = shutil.disk_usage(self._folder).free < 1 << 20  # numpy's own error does not say so.
                target.unlink(missing_ok=True)
                if full:
                    raise OSError(errno.ENOSPC, "the disk is full")
                raise ModelError(f"Cannot convert {self._repository} in {self._folder}: {cause or 'it was killed'}")
        return target
