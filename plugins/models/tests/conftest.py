"""Models called in this process, and the server that stands in for providers."""

import asyncio
import os
from contextlib import ExitStack, contextmanager

import pytest

from ciri_core import App, Message, Prompt, Thread, Tool

from .hosts import Hosts

HELLO = Message("user", "Hello")
LOOK = Tool("look", "Looks.", {"type": "object", "properties": {"at": {"type": "string"}}}, None, ())


@pytest.fixture
def env(ciri, monkeypatch):
    """Gives this process the scratch environment. Call it to change variables; None unsets one."""

    def change(**variables):
        for name, value in variables.items():
            monkeypatch.delenv(name, raising=False) if value is None else monkeypatch.setenv(name, value)

    change(**dict.fromkeys(os.environ.keys() - ciri.env.keys() - {"PYTEST_CURRENT_TEST"}), **ciri.env)
    monkeypatch.chdir(ciri.project)
    return change


@pytest.fixture
def ask(env):
    """Makes one attempt at a reply, in a thread of its own unless it is within `ask.thread()`.

    `ask.pieces` is the text as it was streamed, and `ask.usages` what was reported on the way.
    """

    def attempt(name="openai/scripted", messages=(HELLO,), tools=(LOOK,), system="Be brief.", **options):
        attempt.pieces, attempt.usages = [], []
        prompt = Prompt(system, messages, tools, attempt.pieces.append, None, on_usage=attempt.usages.append, **options)
        with ExitStack() as stack:
            runner, thread = shared[0] if shared else stack.enter_context(opened())
            return runner.run(thread.model(name).complete(prompt))

    @contextmanager
    def opened():
        with asyncio.Runner() as runner:
            thread = runner.run(Thread(App(on_warning=attempt.warnings.append)).__aenter__())
            shared.append((runner, thread))
            try:
                yield shared[0]
            finally:
                shared.clear()
                runner.run(thread.__aexit__(None, None, None))

    shared, attempt.thread, attempt.warnings = [], opened, []
    return attempt


@pytest.fixture
def hosts(ciri, env):
    """Stands in for the providers, in this process and for `ciri`."""
    with Hosts() as server:
        ciri.env |= server.variables
        env(**server.variables)
        yield server
    assert not server.objections, server.objections
