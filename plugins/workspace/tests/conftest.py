import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from ciri_core import App, Decision, Thread, hookimpl
from ciri_core.testing import call, require


class Person:
    """Approves everything, and gives the prepared answers."""

    def __init__(self):
        self.approvals, self.questions, self.answers = [], [], []

    async def decide(self, approval):
        self.approvals.append(approval)
        return Decision("approve")

    async def answer(self, question):
        self.questions.append(question.text)
        return self.answers.pop(0)


class Agent:
    """Makes tool calls through the real kernel, in this process."""

    def __init__(self, model):
        self.model, self.warnings = model, []

    def run(self, *steps, mode="ask", allow=(), user=None, agent=None):
        """Each step is one reply. Returns every tool result."""
        self.model.script(*steps, "Done.")
        app = App(on_warning=self.warnings.append, plugins={"spy": self})
        app.configure(mode=mode, allow=allow)

        async def request():
            async with Thread(app, user=user) as thread:
                return await thread.run("Go.", agent=agent)

        self.result = asyncio.run(request())
        assert self.result.text == "Done.", self.result
        return self.model.requests[-1].results

    def __call__(self, tool, /, mode="ask", allow=(), user=None, **arguments):
        return self.run(call(tool, **arguments), mode=mode, allow=allow, user=user)[0]

    def commands(self, *commands, **options):
        """Runs them side by side, and returns each one's result by its text."""
        results = self.run([call("execute", command=command) for command in commands], **options)
        return dict(zip(commands, results, strict=True))

    @hookimpl
    def ciri_prompt(self, context):
        self.context = context


@pytest.fixture
def agent(ciri, model, monkeypatch):
    ciri.settings(routing={"handoff": False}, downloads="never")
    for name in set(os.environ) - set(ciri.env):
        monkeypatch.delenv(name)
    for name, value in ciri.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(ciri.project)
    return Agent(model)


@pytest.fixture
def person():
    return Person()


@pytest.fixture
def sandbox():
    works = shutil.which("bwrap") and not subprocess.call(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"])
    require(works, "a working bubblewrap")


@pytest.fixture(scope="session")
def path_without_bwrap(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for entry in ("/usr/bin", "/bin"):
        for program in Path(entry).iterdir():
            if program.name != "bwrap" and not os.path.lexists(folder / program.name):
                (folder / program.name).symlink_to(program)
    return folder


@pytest.fixture
def no_sandbox(ciri, agent, monkeypatch, path_without_bwrap):
    ciri.env["PATH"] = f"{ciri.executable.parent}:{path_without_bwrap}"
    monkeypatch.setenv("PATH", ciri.env["PATH"])


@pytest.fixture(params=["sandbox", "no_sandbox"])
def either(request):
    """Runs the test with the sandbox and without."""
    request.getfixturevalue(request.param)
    return request.param


@pytest.fixture
def git(ciri):
    """Runs git in the project, which is a repository with src/app.py committed."""

    def run(*arguments, cwd=ciri.project):
        return subprocess.check_output(["git", *arguments], cwd=cwd, env=ciri.env, text=True)

    ciri.write(
        ciri.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"
    )
    ciri.write("src/app.py", "def answer():\n    return 41\n")
    run("init", "-q")
    run("add", ".")
    run("commit", "-qm", "Start")
    return run


@pytest.fixture
def snapshot(ciri):
    """Gives every path in the project with its mode and content."""
    return lambda: {
        path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in ciri.project.rglob("*")
    }
