"""A request's limits: those that the user gave, or else the default ceiling, and granting them again."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from ..errors import CiriError
from ..values.questions import Question
from .budget import Budget, Limit, Unit

if TYPE_CHECKING:
    from .task import Task

# Stands in for the cost ceiling where the price is unknown.
_MOST_STEPS = 1000


def request_budget(main: Task) -> Budget:
    request, ceiling = main.conversation.brief, main.thread.app.settings.max_cost_usd

    def limit(unit: Unit, amount: float, *, default: bool = False) -> Limit:
        start, extend = request.get("granted_at", {}).get(unit, 0), _Asking(main) if default else None
        return Limit(unit, amount, partial(main.spent, unit), None, start, not default, extend)

    limits = [limit("tokens", request["token_budget"])] if request["token_budget"] is not None else []
    if request["max_cost_usd"] is not None:
        limits.append(limit("usd", request["max_cost_usd"]))
    elif ceiling:
        limits.append(limit("usd", ceiling, default=True))
        if not _has_price(main):
            limits.insert(0, limit("steps", _MOST_STEPS, default=True))
    return Budget(limits)


def grant_again(main: Task, limit: Limit) -> None:
    limit.start = limit.spent()
    main.record("amend", granted_at={**main.conversation.brief.get("granted_at", {}), limit.unit: limit.start})


def _has_price(main: Task) -> bool:
    try:
        return main.model.price is not None
    except CiriError:  # A request that names its subagent needs no main model.
        return False


class _Asking:
    """Asks whether to go on past the default ceiling, until the answer is no."""

    def __init__(self, main: Task) -> None:
        self._main, self._declined = main, False

    async def __call__(self, limit: Limit) -> bool:
        if not self._declined:
            text = f"This request has reached its {limit}. Go on, with the same amount again?"
            self._declined = await self._main.thread.ask(Question(text, ("yes", "no"))) != "yes"
        if not self._declined:
            grant_again(self._main, limit)
        return not self._declined
