"""The live panels of `ciri do`, on standard error."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .. import tty
from ..asking import Ask
from .board import Board
from .paint import BEGIN_FRAME, END_FRAME, ERASE_DOWN, ansi, size_of
from .strays import prints_to

_OUTPUT = 2
_TICK_SECONDS = 0.1


class LiveFront:
    def __init__(self, keyboard: int | None, redact: Callable[[str], str], interrupt: Callable[[], None]) -> None:
        self._keyboard, self._interrupt = keyboard, interrupt
        self._board = Board(redact, answers=False)
        self.listen, self.show = self._board.listen, self._board.show
        self._asking = False
        self._drawn = ""

    @contextmanager
    def showing(self) -> Iterator[None]:
        """Draws until the block ends, and leaves only the scrollback's lines."""
        ticking = asyncio.create_task(self._tick())
        try:
            with prints_to(self._board):
                yield
        finally:
            ticking.cancel()
            self._draw(live=False)

    async def ask(self, ask: Ask) -> str | None:
        from .dialog import Dialog

        assert self._keyboard is not None
        self._draw(live=False)
        self._asking = True
        try:
            tty.forget_typing(self._keyboard)
            return await Dialog(self._board, self._keyboard, _OUTPUT, self._interrupt).ask_alone(ask)
        finally:
            self._asking = False

    async def _tick(self) -> None:
        while True:
            if not self._asking and tty.in_foreground(_OUTPUT):
                self._draw(live=True)
            await asyncio.sleep(_TICK_SECONDS)

    def _draw(self, *, live: bool) -> None:
        width, height = size_of(_OUTPUT)
        kept = "".join(f"{ansi(line)}\n" for line in self._board.take_kept(width))
        lines = self._board.picture(width, height - 1) if live else []
        # The cursor rests at the top of the picture, so that it can be erased however a resize has wrapped it.
        picture = "\n".join(map(ansi, lines)) + "\r" + "\x1b[A" * (len(lines) - 1)
        if kept or picture != self._drawn:
            self._drawn = picture
            with suppress(OSError), open(_OUTPUT, "wb", closefd=False) as terminal:
                terminal.write(f"{BEGIN_FRAME}{ERASE_DOWN}{kept}{picture}{END_FRAME}".encode(errors="replace"))
