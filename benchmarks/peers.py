"""Installs the programs that ciri is measured against, and measures one run of a command."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

PEERS = {
    "llm": ["llm==0.36"],
    "openai-agents": ["openai-agents==0.28.0"],
    "deepagents": ["deepagents==0.7.32", "langchain-openai==1.8.11"],
    "inspect-ai": ["inspect-ai==0.3.298", "openai"],
}

# A process inherits its parent's peak memory, so a bare interpreter starts the command and reports on it.
LAUNCHER = """
import json, os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
with open(sys.argv[1], "w") as report:
    json.dump([time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes], report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float


def peer(name):
    """The bin folder of the peer's own environment."""
    folder, uv = Path(__file__).parent.resolve() / ".peers" / name, find_uv_bin()
    if not folder.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder / "bin/python"]
    subprocess.run([*install, *PEERS[name]], check=True)
    return folder / "bin"


def measure(command, *, env, cwd, answer):
    """A run counts only if it printed the scripted answer."""
    with tempfile.NamedTemporaryFile("r") as report:
        launch = [sys.executable, "-S", "-c", LAUNCHER, report.name, *command]
        run = subprocess.run(launch, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if run.returncode or run.stdout.strip() != answer:
            sys.exit(f"{command[0]} exited {run.returncode} with {run.stdout!r}\n{run.stderr[-2000:]}")
        return Cost(*json.load(report))
