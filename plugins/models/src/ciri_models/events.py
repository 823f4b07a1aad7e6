"""Splits a streamed body into its events, however its bytes arrive."""


class Events:
    """Splits a body into its server-sent events. A body with none, from a server that ignores `stream`, is one."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []
        self._other: list[bytes] | None = []
        self._after_return = False

    def feed(self, data: bytes) -> list[bytes]:
        """The events that this completes. No data means the end of the body."""
        ended, skip = not data, self._after_return and data.startswith(b"\n")
        self._after_return = data.endswith(b"\r")
        events = []
        for piece in (b"\n\n" if ended else data[skip:]).splitlines(keepends=True):
            self._unfinished.append(piece)
            if not piece.endswith((b"\n", b"\r")):
                break
            line = b"".join(self._unfinished).rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf")
            self._unfinished.clear()
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
                self._other = None
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
            elif self._other is not None and not line.startswith(b":"):
                self._other.append(line)
        if ended and self._other:
            events.append(b"\n".join(self._other).strip())
        return [event for event in events if event]


class Lines:
    """Splits a body that has an event on each line."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[bytes]:
        *lines, self._unfinished = (self._unfinished + (data or b"\n")).split(b"\n")
        return [line for line in lines if line.strip()]
