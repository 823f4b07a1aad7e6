import asyncio
import inspect
import json
import os
from importlib.metadata import entry_points

import pytest

from ciri_core import App, Message, Model, Price, Provider, Reply, Thread, ToolCall, Usage, hookimpl

BEHIND_THE_KERNELS_SEAMS = ("briefing", "changes", "compaction", "privacy", "ruts")


class Kernel:
    """The kernel in this process, with a function for a model and no tools or subagents but those of a test."""

    def __init__(self, ciri):
        self.files = ciri
        self.tools, self.subagents, self.plugins = [], [], {}
        self.events, self.warnings, self.prompts = [], [], []
        self.brain = None
        self.model_options = {"price": Price(1e-6, 1e-6)}

    @hookimpl
    def ciri_tools(self):
        return self.tools

    @hookimpl
    def ciri_subagents(self):
        return self.subagents

    @hookimpl
    def ciri_providers(self):
        return Provider("openai", lambda thread, name: Model(name, self._complete, **self.model_options))

    async def _complete(self, prompt):
        """`brain(prompt)` gives text, or calls as (name, arguments) pairs. Each reply costs 1,000 tokens."""
        self.prompts.append(list(prompt.messages))
        said = self.brain(prompt)
        said = await said if inspect.isawaitable(said) else said
        if isinstance(said, Reply):
            return said
        calls = () if isinstance(said, str) else tuple(ToolCall("", name, json.dumps(given)) for name, given in said)
        return Reply(Message("assistant", "" if calls else said, calls=calls), Usage(990, 10, 1e-3))

    def script(self, **scripts):
        """Gives each named agent its replies, in order."""

        def brain(prompt):
            return scripts[prompt.context.agent.name][sum(m.role == "assistant" for m in prompt.messages)]

        self.brain = brain

    def app(self, **flags):
        app = App(on_warning=self.warnings.append, plugins={"test": self, **self.plugins})
        app.configure(**flags)
        return app

    def thread(self, id=None, *, user=None, interactive=False, **flags):
        return Thread(self.app(**flags), id, listener=self.events.append, user=user, interactive=interactive)

    def run(self, text="go", *, user=None, mode=None, allow=(), **options):
        async def request():
            async with self.thread(user=user, mode=mode, allow=allow) as thread:
                return await thread.run(text, **options)

        return asyncio.run(asyncio.wait_for(request(), 60))

    def go_on(self, thread_id, text=None, **limits):
        """Resumes a thread, or gives it a new request."""

        async def request():
            async with self.thread(thread_id) as thread:
                return await (thread.run(text) if text else thread.resume(**limits))

        return asyncio.run(asyncio.wait_for(request(), 60))

    def told(self, thread_id):
        """All that the main agent was told."""
        return "\n".join(m.text for m in self.app().threads.messages(thread_id) if m.role != "assistant")

    def results(self):
        """Every tool result, in the order of their ending."""
        return [event.text for event in self.events if event.type == "tool_ended"]


@pytest.fixture
def kernel(ciri, monkeypatch):
    for name in set(os.environ) - set(ciri.env):
        monkeypatch.delenv(name)
    for name, value in ciri.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(ciri.project)
    kept = [point for point in entry_points(group="ciri") if point.name in BEHIND_THE_KERNELS_SEAMS]
    monkeypatch.setattr("ciri_core.plugins.entry_points", lambda group: kept)
    return Kernel(ciri)
