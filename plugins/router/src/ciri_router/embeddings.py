"""Ranking by meaning, with a small embedding model and a cache of its vectors."""

import asyncio
import hashlib
import io
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ciri_core import write_atomically

from .model import FILES
from .profile import Profile

Vectors = NDArray[np.float32]

_MOST_TOKENS = 128
_MOST_CACHED = 10_000
# Beside a description, a name or an example counts half.
_SIDE_WEIGHT = 0.5
# A few telling words are lost in the mean of a wordy request, so its closest tokens get a say of their own.
_TELLING_TOKENS = 3
_TELLING_WEIGHT = 0.35


class Encoder:
    def __init__(self, folder: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Otherwise onnxruntime reports to Microsoft from its import on.
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer

        tokenizer, weights = (str(folder / name) for name in FILES)
        self._tokenizer = Tokenizer.from_file(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # On texts this short, more threads only spin.
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._file = folder / "vectors.npz"
        self._cached = _read(self._file)

    def tokens(self, text: str) -> Vectors:
        """A vector for each token. One text at a time: in a batch, quantisation makes each depend on the others."""
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors: Vectors = self._session.run(None, inputs)[0][0]
        return vectors

    async def index(self, profiles: Sequence[Profile], progress: Callable[[int, int], None]) -> "Meanings":
        texts = {text: _key(text) for profile in profiles for text in profile.texts}
        if missing := [text for text, key in texts.items() if key not in self._cached]:
            try:
                await self._embed(missing, progress)
            finally:  # What was done before an interruption is kept.
                self._save([key for key in texts.values() if key in self._cached])
        rows = [[self._cached[texts[text]] for text in profile.texts] for profile in profiles]
        return Meanings(self, np.array([first + _SIDE_WEIGHT * sum(rest) for first, *rest in rows]))

    async def _embed(self, texts: Sequence[str], progress: Callable[[int, int], None]) -> None:
        began, slow = time.monotonic(), False
        try:
            for done, text in enumerate(texts):
                self._cached[_key(text)] = _unit((await asyncio.to_thread(self.tokens, text)).mean(0))
                if done % 50 == 0 and (slow := time.monotonic() - began > 1):
                    progress(done, len(texts))
        finally:
            if slow:
                progress(len(texts), len(texts))

    def _save(self, in_use: Sequence[str]) -> None:
        """Of two processes that save at once one wins, and the other's vectors are made again when needed."""
        keys = list(dict.fromkeys([*in_use, *self._cached]))[: max(_MOST_CACHED, len(in_use))]
        np.savez(buffer := io.BytesIO(), keys=np.array(keys), vectors=np.array([self._cached[key] for key in keys]))
        with suppress(OSError):  # A full or read-only cache costs only time.
            write_atomically(self._file, buffer.getvalue())


class Meanings:
    """Scores requests against a set of subagents."""

    def __init__(self, encoder: Encoder, vectors: Vectors) -> None:
        self._encoder = encoder
        # What all subagents have in common tells none apart. The prior keeps a small set from cancelling itself out.
        vectors = _unit(vectors)
        self._vectors = _unit(vectors - vectors.sum(0) / (len(vectors) + 10))

    def scores(self, request: str) -> list[float]:
        tokens = self._encoder.tokens(request)
        whole = self._vectors @ _unit(tokens.mean(0))
        telling = np.sort(self._vectors @ _unit(tokens).T)[:, -_TELLING_TOKENS:].mean(1)
        scores: list[float] = ((1 - _TELLING_WEIGHT) * whole + _TELLING_WEIGHT * telling).tolist()
        return scores


def _read(file: Path) -> dict[str, Vectors]:
    try:
        with np.load(file) as saved:  # A zip archive, so its checksums show damage.
            return dict(zip(saved["keys"].tolist(), saved["vectors"], strict=True))
    except Exception:
        return {}


def _key(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()


def _unit(vectors: Vectors) -> Vectors:
    unit: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit
