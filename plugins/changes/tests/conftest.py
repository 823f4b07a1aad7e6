import subprocess

import pytest

from ciri_core.testing import call


@pytest.fixture
def git(ciri):
    """Runs git in the project, and gives its output."""

    def run(*arguments, cwd=ciri.project, given=None):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
        return subprocess.run(
            command, cwd=cwd, env=ciri.env, input=given, text=True, capture_output=True, check=True
        ).stdout

    return run


@pytest.fixture(params=["repository", "plain folder"])
def commit(request, git):
    """Commits what the project has, in the half of the tests where it is a repository."""

    def everything():
        if request.param == "repository":
            git("init", "-q"), git("add", "-A"), git("commit", "-qm", "start")

    return everything


@pytest.fixture
def files(ciri):
    """What the project has now, but for git's own files."""

    def now():
        found = (path for path in ciri.project.rglob("*") if ".git" not in path.relative_to(ciri.project).parts)
        return {
            str(path.relative_to(ciri.project)): (
                ("link", path.readlink())
                if path.is_symlink()
                else path.is_file() and (path.read_bytes(), path.stat().st_mode)
            )
            for path in found
        }

    return now


@pytest.fixture
def do(ciri, model):
    """Runs a request whose steps are these commands or calls, and gives its result."""

    def request(*steps, text="go", flags=("--yes",)):
        calls = [call("execute", command=step) if isinstance(step, str) else step for step in steps]
        model.script(*calls, lambda request: "Done.", when=text)
        return ciri("do", "--json", *flags, text).result

    return request
