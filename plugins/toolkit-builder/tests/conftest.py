import asyncio
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.resources import files

import pytest

from ciri_core import App, Decision, Thread
from ciri_core.testing import call


class Person:
    def __init__(self):
        self.approvals, self.questions, self.answers = [], [], []
        self.deciding = lambda: Decision("approve")

    async def decide(self, approval):
        self.approvals.append(approval)
        return self.deciding()

    async def answer(self, question):
        self.questions.append(question)
        return self.answers.pop(0)


@pytest.fixture
def user():
    return Person()


@pytest.fixture
def session(ciri, model, monkeypatch):
    """Runs requests in one thread, in this process. Each is a list of the model's steps; returns all results."""
    monkeypatch.setattr(os, "environ", ciri.env)
    monkeypatch.chdir(ciri.project)

    async def run(requests, user):
        async with Thread(App(), user=user) as thread:
            for steps in requests:
                marker = f"(request {len(model.requests)})"
                model.script(*steps, "Done.", when=marker)
                result = await thread.run(f"Go {marker}")
                assert result.status == "completed", result.reason
        return model.requests[-1].results

    return lambda *requests, user=None: asyncio.run(run(requests, user))


@pytest.fixture
def service():
    """A ticket API that wants a token."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.headers["Authorization"] == f"Bearer {server.token}" else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"id": "T-7", "title": "Lift is stuck", "status": "open"}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.token, server.url = "tok-5f3a9c1e7b", f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def template(service):
    """The files of one of the skill's templates, aimed at the service."""

    def read(language):
        text = (files("ciri_harness") / f"builtin_skills/mcp-builder/references/{language}.md").read_text()
        aimed = text.replace("https://tickets.example.com/v1", service.url)
        return dict(re.findall(r"^## (\S+)\n\n```\w+\n(.*?)^```$", aimed, re.MULTILINE | re.DOTALL))

    return read


@pytest.fixture
def writing():
    return lambda name, draft: [
        call("write_file", file_path=f".ciri/drafts/toolkits/{name}/{path}", content=text)
        for path, text in draft.items()
    ]
