"""When to try a failed model call again."""

import asyncio
import random
import time
from collections import Counter

from ..errors import ModelError, Unavailable

_ATTEMPTS = 6
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30


class Pause:
    """One provider's state. While it is down or rate-limits, all its callers wait."""

    def __init__(self) -> None:
        self._until = 0.0
        self._down_since: float | None = None
        #: How many calls each of its models has answered.
        self.answered: Counter[str] = Counter()

    @property
    def remaining(self) -> float:
        return max(self._until - time.monotonic(), 0)

    def succeeded(self, model: str) -> None:
        self._down_since = None
        self.answered[model] += 1

    def extend(self, hint: float | None, at_most: float) -> None:
        """Without a hint, the pause is as long as the outage has lasted, so it doubles however many callers fail."""
        now = time.monotonic()
        self._down_since = self._down_since or now
        if hint is None and not self.remaining:
            hint = min(max(now - self._down_since, _FIRST_WAIT), _LONGEST_WAIT)
        self._until = max(self._until, now + min(hint or 0, at_most))


class Retries:
    """One call's failures so far."""

    def __init__(self, pause: Pause, model: str, patience: float) -> None:
        self._pause, self._model, self._patience = pause, model, patience
        #: For how many attempts in a row the model has answered others, and how many it had answered at the last.
        self._passed_over, self._answered = 0, pause.answered[model]
        self._attempts = self._own_failures = 0
        self._since: float | None = None

    def wait_after(self, error: ModelError) -> float:
        """Seconds until the next attempt. Raises if there is to be none."""
        if not error.transient:
            raise error
        backoff = min(_FIRST_WAIT * 2 ** min(self._attempts, 10), _LONGEST_WAIT) * random.uniform(0.8, 1)
        # Even a hint of no wait at all must not make for a tight loop.
        wait = backoff if error.wait is None else max(error.wait, backoff / 20)
        self._attempts += 1
        if not error.outage:
            self._own_failures += 1
            if self._own_failures == _ATTEMPTS or wait > self._patience:
                raise ModelError(f"{error} (gave up after {self._attempts} attempts)")
            return wait

        left = self._time_left(error)
        if error.wait is not None and error.wait > left:
            raise Unavailable(f"{error} (the provider asks for a wait of {error.wait:,.0f} s, past retry_seconds)")
        self._pause.extend(error.wait, left)
        return max(min(wait, left), self._pause.remaining)

    def _time_left(self, error: ModelError) -> float:
        now = time.monotonic()
        self._since = self._since or now
        answered = self._pause.answered[self._model]
        self._passed_over, self._answered = (self._passed_over + 1) * (answered > self._answered), answered
        serves_others = self._passed_over >= _ATTEMPTS
        if self._passed_over and error.rate_limited:  # It has only been unlucky in the queue.
            self._since = now
        if (left := self._since + self._patience - now) <= 0:
            reason = f"{error} (gave up after {self._patience:g} s, the setting retry_seconds)"
            raise (ModelError if serves_others else Unavailable)(reason)
        return left


async def sleep_unless(halted: asyncio.Event, seconds: float) -> None:
    """A little longer than asked, so that those who waited together do not all call at once."""
    try:
        await asyncio.wait_for(halted.wait(), seconds + random.uniform(0, min(seconds / 5, 1)))
    except TimeoutError:
        return
