"""A request spends no more than it may, however many calls run at once and however they end."""

import asyncio
import random

import pytest

from ciri_core import Message, ModelError, Price, Reply, Subagent, ToolCall, Usage, tool

PRICE = Price(3e-6, 15e-6)
TASK = ("task", {"subagent_type": "worker", "description": "job"})


def costing(read, written, text="done", **fields):
    usage = Usage(read, written, read * PRICE.input + written * PRICE.output)
    return Reply(Message("assistant", text, **fields), usage)


@tool(effects=())
async def count(context, number: int = 0):
    return "counted"


@tool(effects=())
async def sleep(context):
    await asyncio.sleep(0.06)
    return "not yet"


class Answering:
    def __init__(self, *answers):
        self.answers, self.questions = list(answers), []

    async def answer(self, question):
        self.questions.append(question.text)
        return self.answers.pop(0)


@pytest.fixture(autouse=True)
def priced(kernel):
    kernel.files.settings(subagent={"max_parallel": 0})
    kernel.model_options = {"price": PRICE, "max_output_tokens": 64_000}
    kernel.tools, kernel.subagents = [count, sleep], [Subagent("worker", "", "")]


def fan_out(kernel, children, worker):
    async def brain(prompt):
        if prompt.context.agent.name == "main":
            return [TASK] * children if len(prompt.messages) == 1 else "all done"
        await asyncio.sleep(0.002)
        return worker(prompt)

    kernel.brain = brain


@pytest.mark.parametrize(("children", "limit"), [(8, 0.10), (200, 1.50)])
def test_children_that_cost_far_more_than_their_estimate_stay_within_the_limit(kernel, children, limit):
    fan_out(kernel, children, lambda prompt: costing(20_000, 2000))
    result = kernel.run(max_cost_usd=limit)
    assert result.status == "limit"
    assert 0.85 * limit < result.usage.cost_usd <= 1.1 * limit


@pytest.mark.parametrize("seed", range(10))
def test_replies_of_any_length_stay_within_the_limit(kernel, seed):
    chance = random.Random(seed)

    def worker(prompt):
        if len(prompt.messages) == 1:
            return costing(500, 30, "", calls=(ToolCall("", "count", "{}"),))
        wanted, cap = chance.choice([50, 50, 50, 3000, 60_000]), prompt.max_output_tokens or 64_000
        return costing(550, min(wanted, cap), cut=wanted > cap)

    fan_out(kernel, 200, worker)
    result = kernel.run(max_cost_usd=3)
    assert (result.status, 2.5 < result.usage.cost_usd <= 3) == ("limit", True)
    assert "cut off" not in " ".join(task.reason for task in result.tasks)


def test_a_budget_with_room_holds_nobody_up(kernel):
    everyone = asyncio.Barrier(8)

    async def brain(prompt):
        if prompt.context.agent.name == "main":
            return [TASK] * 8 if len(prompt.messages) == 1 else "all done"
        await everyone.wait()
        return "done"

    kernel.brain = brain
    assert kernel.run().status == "completed"


def test_a_prompt_that_alone_costs_too_much_is_not_sent(kernel):
    result = kernel.run("word " * 600_000, max_cost_usd=0.05)
    assert (result.status, kernel.prompts) == ("limit", [])
    assert "the next call needs about $2.8" in result.reason


def test_a_filtered_call_counts(kernel):
    def brain(prompt):
        prompt.on_usage(Usage(1000, 500, 0.25))
        raise ModelError("filtered")

    kernel.brain = brain
    assert kernel.run().usage == Usage(1000, 500, 0.25)


def test_a_call_that_is_cancelled_counts_for_what_it_read_and_wrote(kernel):
    async def brain(prompt):
        prompt.on_text("word" * 1000)
        await prompt.context.thread.interrupt()

    kernel.brain = brain
    usage = kernel.run("word" * 10_000).usage
    assert (10_000 < usage.input_tokens < 12_000, usage.output_tokens) == (True, 1000)


def test_resuming_grants_the_same_amount_again_and_says_so(kernel):
    fan_out(kernel, 200, lambda prompt: costing(500, 500))
    first = kernel.run(max_cost_usd=0.10)
    second = kernel.go_on(first.thread)
    assert (second.status, 0.08 < second.usage.cost_usd - first.usage.cost_usd <= 0.10) == ("limit", True)
    assert any("cost limit of $0.1. It has that much again" in getattr(e, "text", "") for e in kernel.events)
    assert kernel.go_on(first.thread, max_cost_usd=5).status == "completed"


def counting_forever(kernel, read=100):
    def brain(prompt):
        return costing(read, 10, "", calls=(ToolCall("", "count", f'{{"number": {len(kernel.prompts)}}}'),))

    kernel.brain = brain


@pytest.mark.parametrize(("settings", "ceiling"), [({}, 20), ({"max_cost_usd": 5}, 5)])
def test_a_request_has_a_ceiling_by_default(kernel, settings, ceiling):
    kernel.files.settings(**settings)
    counting_forever(kernel, read=100_000)
    result = kernel.run()
    assert (result.status, ceiling - 0.7 < result.usage.cost_usd <= ceiling) == ("limit", True)


def test_an_untrusted_project_can_lower_the_ceiling_but_not_lift_it(kernel):
    for wanted, effective in ((0, 20), (100, 20), (1, 1)):
        kernel.files.write(".ciri/settings.json", {"max_cost_usd": wanted})
        assert kernel.app().settings.max_cost_usd == effective


def test_the_ceiling_is_in_steps_where_the_price_is_unknown(kernel):
    kernel.model_options = {}
    kernel.brain = lambda prompt: [("count", {"number": len(kernel.prompts)})]
    assert (kernel.run().reason, len(kernel.prompts)) == ("it used all of its 1,000 steps", 1000)


def test_a_user_is_asked_once_at_each_ceiling_for_all_agents(kernel):
    kernel.files.settings(max_cost_usd=1)
    fan_out(kernel, 200, lambda prompt: costing(500, 2000))
    result = kernel.run(user=(user := Answering("yes", "no")))
    assert (result.status, len(user.questions), 1.9 < result.usage.cost_usd <= 2) == ("limit", 2, True)


@pytest.mark.parametrize("cycle", [[0], [0, 1, 2]])
def test_an_agent_that_goes_in_circles_is_stopped(kernel, cycle):
    kernel.brain = lambda prompt: [("count", {"number": cycle[len(kernel.prompts) % len(cycle)]})]
    assert ("same result" in kernel.run().reason, len(kernel.prompts)) == (True, 20 + len(cycle))


def test_an_agent_that_waits_may_look_as_often_as_it_likes(kernel):
    kernel.script(main=[*[[("sleep", {})]] * 25, "ready"])
    assert kernel.run().text == "ready"
