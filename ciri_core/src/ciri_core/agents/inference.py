"""One model call: within every budget above it, retried when that may help, and charged."""

from __future__ import annotations

import asyncio
import json
import random
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..context import Context
from ..errors import BudgetSpent, CiriError, LimitReached, ModelError
from ..journal.conversation import estimate_tokens
from ..values.events import Retrying
from ..values.messages import Message
from ..values.models import Prompt, Usage
from ..values.tools import Tool

if TYPE_CHECKING:
    from .task import Task

_ATTEMPTS = 6
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 120


def check_budgets(task: Task) -> None:
    """Raises if this agent or one above it has spent its tokens or money."""
    for holder in task.chain:
        used, limits = holder.state._tally.usage, holder.agent
        whose = "the request's" if not holder.parent else "its" if holder is task else f"{limits.name}'s"
        reached = LimitReached if holder.parent else BudgetSpent
        if limits.token_budget is not None and used.tokens >= limits.token_budget:
            raise reached(f"{whose} token budget of {limits.token_budget:,} is spent ({used.tokens:,} used)")
        if limits.max_cost_usd is None:
            continue
        if task.model.price is None or used.cost_usd is None:
            raise CiriError(f"{whose} cost limit cannot be kept: no price is known for {task.model.name}")
        if used.cost_usd >= limits.max_cost_usd:
            raise reached(f"{whose} cost limit of ${limits.max_cost_usd:g} is reached (${used.cost_usd:.4f} used)")


async def complete(
    task: Task,
    system: str,
    messages: Sequence[Message],
    tools: tuple[Tool, ...],
    on_text: Callable[[str], None],
) -> tuple[Message, Usage]:
    prompt = Prompt(system, messages, tools, on_text, Context(task), task.effort)
    provider, calm_until = task.model.name.partition("/")[0], task.thread._calm_until
    attempt = 0
    while True:
        while (wait := calm_until.get(provider, 0) - time.monotonic()) > 0:
            await asyncio.sleep(wait * random.uniform(1, 1.2))
        if task.outcome:  # It was stopped, but a tool swallowed the cancellation.
            raise asyncio.CancelledError
        check_budgets(task)
        try:
            reply = await task.model.complete(prompt)
            return reply.message, reply.usage or _estimate(task, prompt, reply.message)
        except ModelError as error:
            attempt += 1
            wait = _FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.8, 1) if error.wait is None else error.wait
            if not error.transient:
                raise
            if attempt == _ATTEMPTS:
                raise ModelError(f"{error} (gave up after {attempt} attempts)") from None
            if wait > _LONGEST_WAIT:
                raise ModelError(f"{error} (the provider asks for a wait of {wait:,.0f} s)") from None
            if error.rate_limited:
                calm_until[provider] = max(calm_until.get(provider, 0), time.monotonic() + wait)
            task.thread.emit(Retrying(task.id, task.thread.app.redact(str(error)), wait))
        await asyncio.sleep(wait)


def charge(task: Task, usage: Usage, *, step: bool) -> None:
    task.record("usage", **vars(usage), step=step, model=task.model.name)


def _estimate(task: Task, prompt: Prompt, reply: Message) -> Usage:
    fixed = len(prompt.system) + sum(len(tool.description) + len(json.dumps(tool.schema)) for tool in prompt.tools)
    read, written = fixed // 4 + sum(map(estimate_tokens, prompt.messages)), estimate_tokens(reply)
    price = task.model.price
    return Usage(read, written, read * price.input + written * price.output if price else None)
