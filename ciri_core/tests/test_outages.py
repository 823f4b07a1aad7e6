"""A provider's outage costs time, and is never the failure of the agents that met it."""

import asyncio
import time

import pytest

from ciri_core import ModelError, Subagent, Unavailable

CHILDREN = 30


class Provider:
    """Serves a main agent, a boss below it and many workers, but raises `trouble()` for workers if it gives one."""

    def __init__(self, kernel, trouble, background=False):
        self.trouble, self.background, self.refused = trouble, background, 0
        kernel.subagents = [Subagent("boss", "", "", tools=["task"]), Subagent("worker", "", "")]
        kernel.brain = self

    async def __call__(self, prompt):
        await asyncio.sleep(0)
        name, first = prompt.context.agent.name, len(prompt.messages) == 1
        if name == "worker" and (error := self.trouble(prompt)):
            self.refused += 1
            raise error
        if name == "worker" or not first:
            return "done"
        child = {"subagent_type": "boss" if name == "main" else "worker", "run_in_background": self.background}
        return [("task", {**child, "description": f"job {n}"}) for n in range(1 if name == "main" else CHILDREN)]


def test_an_outage_that_outlasts_many_attempts_is_waited_out(kernel, monkeypatch):
    monkeypatch.setattr("ciri_core.agents.outages._LONGEST_WAIT", 0.01)
    provider = Provider(kernel, lambda prompt: provider.refused < 200 and ModelError("503", outage=True))
    assert [task.status for task in kernel.run().tasks] == ["completed"] * (CHILDREN + 1)


def test_everyone_keeps_to_the_providers_hint(kernel):
    times = []

    def trouble(prompt):
        times.append(time.monotonic())
        return len(times) == 1 and ModelError("slow down", rate_limited=True, wait=0.5)

    Provider(kernel, trouble)
    assert kernel.run().failed == 0
    assert min(times[8:]) - times[0] >= 0.5  # The first eight were sent together.


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(
    "error",
    [ModelError("503", outage=True), ModelError("429", rate_limited=True, wait=7200), Unavailable("no credit")],
    ids=["long outage", "long hint", "no credit"],
)
def test_what_cannot_be_waited_out_fails_the_request_and_a_resume_goes_on_with_everyone(kernel, error, background):
    kernel.files.settings(retry_seconds=0.2)
    provider = Provider(kernel, lambda prompt: error, background)
    first = kernel.run()
    assert (first.status, str(error) in first.reason, first.failed) == ("failed", True, 0)
    assert provider.refused < CHILDREN  # Those in the queue did not each try.

    provider.trouble = lambda prompt: None
    second = kernel.go_on(first.thread)
    assert (second.status, [task.status for task in second.tasks]) == ("completed", ["completed"] * (CHILDREN + 1))


def test_a_reply_that_is_always_garbled_fails_only_its_agent(kernel):
    Provider(kernel, lambda prompt: prompt.context.request == "job 3" and ModelError("junk", transient=True, wait=0))
    result = kernel.run()
    assert (result.status, result.failed) == ("completed", 1)
