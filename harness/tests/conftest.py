import asyncio
import os
import shutil
from pathlib import Path

import pytest

from ciri_core import App, Thread


@pytest.fixture
def app(ciri, monkeypatch):
    """In this process, with the scratch home and project of `ciri`."""
    monkeypatch.setattr(os, "environ", ciri.env)
    monkeypatch.chdir(ciri.project)
    warnings = []
    app = App(on_warning=warnings.append)
    app.warnings = warnings
    return app


@pytest.fixture
def samples(ciri):
    """Files as people write them for other tools, in the project."""
    for folder in (Path(__file__).parent / "samples").iterdir():
        shutil.copytree(folder, ciri.project / f".{folder.name}")


@pytest.fixture
def load(ciri, app):
    """Writes one file and returns its subagent, or None, and its problems."""

    def load(text, path=".ciri/subagents/a.yaml"):
        file = ciri.write(path, text)
        roster = app.roster()
        agent = next((agent for agent in roster.subagents if agent.path == file), None)
        return agent, [problem for problem in roster.problems if problem.path == file]

    return load


@pytest.fixture
def tools_of(app):
    return lambda agent: set(Thread(app).grants([agent])[0].tools)


@pytest.fixture
def skill(ciri):
    def skill(name, description="Does a job.", body="Follow the steps.", folder=".ciri/skills", more=""):
        text = f"---\nname: {name}\ndescription: {description}\n{more}---\n{body}\n"
        return ciri.write(Path(folder, name, "SKILL.md"), text).parent

    return skill


@pytest.fixture
def run(app):
    """Runs requests in one thread, in this process, and returns the last result. A function is called between."""

    def run(*steps, user=None, **options):
        async def work():
            async with Thread(app, user=user) as thread:
                results = [step() if callable(step) else await thread.run(step, **options) for step in steps]
            return results[-1]

        return asyncio.run(work())

    return run
