"""What snapshots and worktrees cost on a repository of 20,000 files, beside git's own commands in the same run."""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import median

from ciri_core.testing import Ciri, ScriptedModel, call

FILES, COMMANDS, RUNS = 20_000, 15, 5


def git(ciri, *arguments):
    began = time.monotonic()
    command = ["git", "-c", "user.name=b", "-c", "user.email=b@example.com", "-c", "gc.auto=0", *arguments]
    subprocess.run(command, cwd=ciri.project, env=ciri.env, check=True, capture_output=True)
    return time.monotonic() - began


def fill(ciri):
    chance = random.Random(0)
    for number in range(FILES):
        ciri.write(f"p{number // 1000}/m{number // 20}/f{number}.py", f"x = {number}\n" * chance.randint(20, 400))
    git(ciri, "init", "-q"), git(ciri, "add", "-A"), git(ciri, "commit", "-qm", "start"), git(ciri, "gc", "-q")
    time.sleep(1)  # Git looks again at files that are as new as its index.
    git(ciri, "status")


def gaps(ciri, model, steps):
    """The seconds from each model call to the next, through a request with these steps."""
    times = []

    def reply(request):
        times.append(time.monotonic())
        return steps[len(times) - 1] if len(times) <= len(steps) else "Done."

    model.script(reply)
    model.script(lambda request: (times.append(time.monotonic()), "Done.")[1], when="the job")
    assert ciri("do", "--yes", "go").code == 0
    return [later - earlier for earlier, later in pairwise(times)]


def kept(ciri):
    return sum(file.stat().st_size for name in ("snapshots", "undo") for file in (ciri.core / name).rglob("*"))


def main():
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, closing(Ciri(Path(folder), model)) as ciri:
        fill(ciri)
        gaps(ciri, model, [call("grep", pattern="x = 7$"), call("execute", command="ls")])
        figures = {"bytes kept by a request that only reads": kept(ciri)}
        figures["seconds for a project's first command"] = gaps(ciri, model, [call("execute", command="touch a")])[0]
        figures["bytes kept after it"] = kept(ciri)

        extra, first, status, worktree, gits_worktree = [], [], [], [], []
        for run in range(RUNS):
            commands = [call("execute", command=f"echo {run}-{number} > changed.txt") for number in range(COMMANDS)]
            ciri.settings(plugins={"disabled": ["changes"]})
            without = gaps(ciri, model, commands)
            ciri.settings(plugins={"disabled": []})
            watched = gaps(ciri, model, commands)
            extra.append(median(watched[1:]) - median(without[1:]))
            first.append(watched[0] - without[0])
            status += [git(ciri, "status") for _ in range(5)]
            apart = call("task", subagent_type="general", description="the job", isolation="worktree")
            worktree.append(gaps(ciri, model, [apart])[0])
            gits_worktree.append(git(ciri, "worktree", "add", "--detach", f"{folder}/tree"))
            git(ciri, "worktree", "remove", f"{folder}/tree")

        figures["seconds more for a thread's first command"] = median(first)
        figures["seconds more for each later one"] = median(extra)
        figures["seconds for git status"] = median(status)
        figures["ratio, limit 2"] = command_ratio = median(extra) / median(status)
        figures["seconds for a worktree"] = median(worktree)
        figures["seconds for git worktree add"] = median(gits_worktree)
        figures["ratio, limit 1.5"] = worktree_ratio = median(worktree) / median(gits_worktree)
        figures[f"bytes kept after {RUNS * COMMANDS} more commands"] = kept(ciri)
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}, indent=2))
    sys.exit(command_ratio > 2 or worktree_ratio > 1.5 or bool(figures["bytes kept by a request that only reads"]))


if __name__ == "__main__":
    main()
