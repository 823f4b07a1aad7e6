"""Whatever agents do and whatever the limits are: every run ends, every limit holds, every result arrives once."""

import asyncio
import random
import re
from collections import Counter

import pytest

from ciri_core import ModelError, Subagent, hookimpl, tool

CALL_TOKENS = 1000


class Chaos:
    """A model that delegates, checks, steers, stops, fails and falls silent at random."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.working = Counter()
        self.most_working = 0
        self.steps = Counter()
        self.violations = []
        self.failures = 0
        self.targeted = set()
        self.request_budget = self.random.choice([None, None, 6000, 25_000])

    async def work(self, task_id):
        self.working[task_id] += 1
        self.most_working = max(self.most_working, len(+self.working) - (self.working["main"] > 0))
        try:
            for _ in range(self.random.randrange(6)):
                await asyncio.sleep(0)
        finally:
            self.working[task_id] -= 1

    async def __call__(self, prompt):
        context, chance = prompt.context, self.random
        record = next(record for record in context.thread.main.walk() if record.id == context.task_id)
        budgets = {agent.name: agent.token_budget for agent in context.subagents} | {"main": self.request_budget}
        for above in record.lineage():
            if budgets[above.agent] is not None and above.usage.tokens >= budgets[above.agent]:
                self.violations.append(f"{record.id} called the model beyond the budget of {above.id}")
        self.steps[record.id] += 1
        await self.work(record.id)

        if record.parent and chance.random() < 0.08:
            self.failures += 1
            raise ModelError("boom")
        if record.parent and chance.random() < 0.08:
            return ""
        if self.steps[record.id] > 3 or chance.random() < 0.15:
            return f"answer of {record.id}"
        return [self.some_call(prompt, record) for _ in range(chance.randint(1, 3))]

    def some_call(self, prompt, record):
        chance = self.random
        kind = chance.choice(["task"] * 5 + ["work"] * 2 + ["stop_task", "check_background", "message_task"])
        running = [child.id for child in record.children if child.background and child.status == "running"]
        if kind == "task":
            agent = chance.choice(prompt.context.subagents).name
            return kind, {"subagent_type": agent, "description": "job", "run_in_background": chance.random() < 0.5}
        if kind == "work" or not running:
            return "work", {}
        # One call for each child, so that a second copy of a result could only be the runtime's fault.
        target = chance.choice(running)
        if target in self.targeted:
            return "work", {}
        self.targeted.add(target)
        extra = {"check_background": {"wait_seconds": chance.choice([0, 30])}, "message_task": {"message": "hurry"}}
        return kind, {"task_id": target, **extra.get(kind, {})}


class NoContinuing:
    """Continuing a child renews its limits and gives a second result, which this test does not follow."""

    @hookimpl
    def ciri_gate(self, context, tool, arguments):
        ended = {task.id for task in context.thread.main.walk() if task.status != "running"}
        return "it has ended" if tool.name == "message_task" and arguments["task_id"] in ended else None


@pytest.mark.parametrize("seed", range(150))
def test_every_run_ends_every_limit_holds_and_every_result_arrives_once(kernel, seed):
    chaos = Chaos(seed)
    pick = chaos.random.choice
    limits = {
        "max_parallel": pick([0, 1, 1, 2, 3]),
        "max_depth": pick([1, 2, 3, 4]),
        "max_spawned": pick([0, 3, 10, 40]),
        "max_completed": pick([0, 1, 50]),
        "max_steps": pick([2, 4, 100]),
    }
    limits["max_spawned"] = limits["max_spawned"] or (0 if limits["max_depth"] < 3 else 60)

    @tool(effects=())
    async def work(context):
        await chaos.work(context.task_id)
        return "worked"

    kernel.files.settings(subagent=limits)
    kernel.tools, kernel.brain = [work], chaos
    kernel.subagents = [
        Subagent(name, "", name, tools=["all"], token_budget=pick([None, 3000, 9000])) for name in "abc"
    ]
    kernel.plugins["gate"] = NoContinuing()

    result = kernel.run(token_budget=chaos.request_budget)
    if chaos.request_budget and result.status == "limit":
        chaos.request_budget = None
        result = kernel.go_on(result.thread, token_budget=10**9)

    threads = kernel.app().threads
    tasks = list(threads.read(result.thread).main.walk())
    assert result.status == "completed", result.reason
    replies = Counter(event.task for event in kernel.events if event.type == "reply")
    assert not chaos.violations
    assert chaos.most_working <= (limits["max_parallel"] or len(tasks))
    assert len(tasks) - 1 <= (limits["max_spawned"] or len(tasks))
    assert max(len(list(task.lineage())) - 1 for task in tasks) <= limits["max_depth"]
    assert all(replies[task.id] <= limits["max_steps"] for task in tasks[1:])
    # A call that was cancelled wrote nothing, and counts for what it read.
    assert result.usage.output_tokens == 10 * replies.total()
    assert (result.usage.tokens > CALL_TOKENS * replies.total()) == (
        len(kernel.prompts) > replies.total() + chaos.failures
    )
    for parent in tasks:
        told = "\n".join(m.text for m in threads.messages(result.thread, parent.id) if m.role != "assistant")
        ends = Counter(re.findall(r"task_id: (t\d+)\nstatus: (?:completed|failed|limit|stopped)", told))
        for child in parent.children:
            assert not child.unfinished
            assert ends[child.id] == 1 if parent.status == "completed" else ends[child.id] <= 1
            if parent.status == child.status == "completed":
                assert len(re.findall(rf"answer of {child.id}\b", told)) == 1
