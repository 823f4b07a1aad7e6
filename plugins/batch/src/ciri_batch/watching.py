"""How a batch is going: its counts, what the rest will cost, and whether it is worth going on."""

import re
import time
from collections import Counter

from ciri_core import TaskRecord, Usage

from .batches import FAILED, Batch
from .templates import Item, text_of

_FINISHED = ("completed", *FAILED, "stopped")
# A batch stops when this many, and this share of all, have failed alike, or when a long run of them has.
_ENOUGH, _NEARLY_ALL, _LONG_RUN = 10, 0.9, 50


class Progress:
    def __init__(self, batch: Batch, to_do: int = 0) -> None:
        self._batch, self._to_do = batch, to_do
        self._statuses = [batch.status(number) for number in range(len(batch.plan.items))]
        self.counts = Counter(self._statuses)
        self._began, self._ended_here = time.monotonic(), 0
        #: What items have used while they were not running.
        self.usage = sum(map(batch.usage, batch.tasks), Usage())
        self._costs_before: dict[int, float] = {}
        self._cost = self.usage.cost_usd

    def note(self, number: int) -> None:
        """Called as an item begins, and as it ends."""
        status, cost = self._batch.status(number), self._batch.usage(number).cost_usd
        if number not in self._costs_before:
            self._costs_before[number], status = cost or 0, "running"
        else:
            before = self._costs_before.pop(number)
            self._cost = None if cost is None or self._cost is None else self._cost + cost - before
            self._ended_here += status in _FINISHED
        self.counts[self._statuses[number]] -= 1
        self.counts[status] += 1
        self._statuses[number] = status

    @property
    def finished(self) -> int:
        return sum(self.counts[status] for status in _FINISHED)

    @property
    def summary(self) -> str:
        counts = {**self.counts, "failed": sum(self.counts[status] for status in FAILED)}
        named = ("failed", "stopped", "waiting", "running", "pending")
        others = (f"{counts[status]:,} {status}" for status in named if counts.get(status))
        return ", ".join([f"{self.counts['completed']:,} of {len(self._statuses):,} completed", *others])

    @property
    def cost(self) -> str:
        return dollars(self._cost)

    @property
    def estimate(self) -> str:
        """For the items that have not begun, going by those that have ended."""
        if not (rest := self.counts["pending"]) or not self._ended_here:
            return ""
        cost = "an unknown amount" if self._cost is None else f"about {dollars(self._cost / self.finished * rest)}"
        return f"the other {rest:,} would cost {cost} and take about {self._time_for(rest)}"

    def __str__(self) -> str:
        counts, left = self.counts, self._to_do - self._ended_here - self.counts["waiting"]
        failed = sum(counts[status] for status in FAILED)
        parts = [f"{counts['completed']:,}/{len(self._statuses):,} done", f"{failed:,} failed"]
        parts += [f"{counts['waiting']:,} waiting", self.cost]
        return " · ".join([*parts, f"{self._time_for(left)} left"] if self._ended_here and left > 0 else parts)

    def _time_for(self, items: int) -> str:
        seconds = (time.monotonic() - self._began) / self._ended_here * items
        if seconds < 90:
            return f"{max(seconds, 1):.0f}s"
        return f"{seconds / 60:.0f}m" if seconds < 5400 else f"{seconds / 3600:.1f}h"


def dollars(amount: float | None) -> str:
    return "cost unknown" if amount is None else f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


class Failures:
    def __init__(self) -> None:
        self._alike: Counter[str] = Counter()
        self._ended = self._run = 0
        self._last: str | None = None

    def note(self, task: TaskRecord, item: Item) -> str:
        """The reason, if too many have failed for it."""
        self._ended += 1
        kind = _kind_of(task.reason, item) if task.status in FAILED else None
        self._run, self._last = (self._run + 1 if kind == self._last else 1), kind
        if kind is None:
            return ""
        self._alike[kind] += 1
        too_many = self._alike[kind] >= max(_ENOUGH, _NEARLY_ALL * self._ended) or self._run >= _LONG_RUN
        return task.reason if too_many else ""


def _kind_of(reason: str, item: Item) -> str:
    """Its start, without the item's own words and whatever has digits, as ids and counts do."""
    for value in (text for text in map(text_of, item.values()) if len(text) > 2):
        reason = reason.replace(value, "")
    return " ".join([word for word in reason.split() if not re.search(r"[\d/]", word)][:12])
