"""What many subagents, skills and files cost: at start-up, for each child's prompt, and for each keystroke.

Run it with `python benchmarks/harness.py`. The router is turned off, so that the figures are the harness's own.
"""

import asyncio
import os
import resource
import statistics
import tempfile
import time
import timeit
from pathlib import Path

from ciri_core import App, Thread, hookimpl
from ciri_core.testing import Ciri, ScriptedModel
from ciri_harness import ciri_mentions, ciri_prompt

AGENTS, SKILLS, FILES, RUNS = 600, 200, 100_000, 7
TOPICS = ("invoices", "contracts", "releases", "queries", "menus", "leases", "maps", "tickets")
PROMPT = (
    "## Steps\n\n- Check each item: then report what you found.\nKeep the report short, and quote your sources.\n" * 64
)
REQUEST = "Check last month's invoices against the contracts"


def populate(ciri):
    for number in range(AGENTS):
        about = f"description: Use when the {TOPICS[number % 8]} of team {number} need a careful review."
        fields = f"name: agent-{number}\n{about}\ntools: Read, Grep, Glob, Bash, Edit\nmodel: inherit\ncolor: red"
        ciri.write(f".claude/agents/agent-{number}.md", f"---\n{fields}\n---\n{PROMPT}")
        if number < SKILLS:
            ciri.write(f".claude/skills/skill-{number}/SKILL.md", f"---\n{about}\n---\n{PROMPT}")


def cpu_seconds(ciri):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run = ciri("do", REQUEST)
    assert run.code == 0, run.stderr
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


class PromptTimer:
    @hookimpl
    def ciri_prompt(self, context):
        seconds = min(timeit.repeat(lambda: list(ciri_prompt(context)), number=100)) / 100
        self.microseconds = seconds * 1e6


async def one_request(app):
    async with Thread(app) as thread:
        await thread.run(REQUEST)


def time_completion(app):
    for number in range(FILES):
        path = app.folders.root / f"package{number // 2000}/module{number // 50}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    complete = next(mention.complete for mention in ciri_mentions(app) if mention.kind == "files")
    for typed in ("", "f", "file4", "file4242", "package7/"):
        start = time.perf_counter()
        assert complete(typed)
        print(f"completing {typed!r} among {FILES:,} files: {(time.perf_counter() - start) * 1000:.0f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        model.script(lambda request: "Done.")
        empty, full = (Ciri(Path(folder, name), model) for name in ("empty", "full"))
        populate(full)
        for ciri in (empty, full):
            ciri.settings(plugins={"disabled": ["router"]})
            cpu_seconds(ciri)
        extra = statistics.median(-cpu_seconds(empty) + cpu_seconds(full) for _ in range(RUNS))
        print(f"{AGENTS} subagents and {SKILLS} skills of {len(PROMPT):,} bytes add {extra:.2f} CPU s to `ciri do`")
        print(f"first model request: {model.requests[-1].size:,} bytes")

        os.environ.clear()
        os.environ.update(full.env)
        os.chdir(full.project)
        app = App(plugins={"timer": (timer := PromptTimer())})
        asyncio.run(one_request(app))
        print(f"skills and memory for one more agent's prompt: {timer.microseconds:.0f} µs")
        time_completion(app)


if __name__ == "__main__":
    main()
