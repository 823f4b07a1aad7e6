import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

from ciri_core import App, Notice, Thread
from ciri_core.testing import call

PLAIN = Path(__file__).parent / "servers" / "plain.py"


class Chat:
    """One thread, in this process, which saves each test the SDK's slow import."""

    def __init__(self, model, runner):
        self.model, self.runner, self.events = model, runner, []
        self.app = App()
        self.thread = runner.run(Thread(self.app, listener=self.events.append).__aenter__())

    def ask(self, *steps, text="Go"):
        """Runs a request in which the model takes these steps, and returns their results."""
        marker = f"(request {len(self.model.requests)})"
        self.model.script(*steps, "Done.", when=marker)
        self.result = self.runner.run(self.thread.run(f"{text} {marker}"))
        assert self.result.status == "completed", self.result.reason
        count = sum(len(step) if isinstance(step, list) else 1 for step in steps)
        return self.model.requests[-1].results[-count:] if count else []

    def about(self, toolkit):
        return json.loads(self.ask(call(f"{toolkit}__about"))[0])

    @property
    def offered(self):
        return [name for name in self.model.requests[-1].tools if "__" in name]

    @property
    def warnings(self):
        return [event.text for event in self.events if isinstance(event, Notice) and "toolkit" in event.text]

    def trust(self):
        self.app.reload()
        self.app.trust.grant()

    def close(self):
        self.runner.run(self.thread.__aexit__())


@pytest.fixture
def chat(ciri, model, monkeypatch):
    monkeypatch.setattr(os, "environ", ciri.env)
    monkeypatch.chdir(ciri.project)
    with asyncio.Runner() as runner:
        chat = Chat(model, runner)
        yield chat
        chat.close()


@pytest.fixture
def starts(tmp_path):
    """The pids of the plain servers that were started."""
    file = tmp_path / "starts"
    file.touch()
    return lambda: [int(pid) for pid in file.read_text().split()]


@pytest.fixture
def plain(tmp_path, starts):
    """Makes an entry for the plain server."""

    def entry(tools=None, env=None, **keys):
        env = {"STARTS": str(tmp_path / "starts"), **(env or {})}
        if tools is not None:
            env["TOOLS"] = str(tmp_path / "tools.json")
            (tmp_path / "tools.json").write_text(json.dumps(tools))
        return {"command": sys.executable, "args": ["-S", str(PLAIN)], "env": env, **keys}

    entry.source = PLAIN.read_text()
    return entry


@pytest.fixture
def alive():
    def alive(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    return alive
