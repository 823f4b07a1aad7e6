"""Scores the embedded model on small questions about waitress 3.0.2, through the real `ciri do`.

    .venv/bin/python benchmarks/local_model.py [MODEL]

The prompt was tuned on another codebase (requests). These questions and their model-labelled answers were
written before any was run. Do not tune on them. An answer is right if it matches the question's pattern;
every answer is printed, so that a lucky match can be seen.
"""

import ctypes
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

PACKAGE = "waitress==3.0.2"
QUESTIONS = [
    ("How many threads does the server use by default?", r"\b(4|four)\b"),
    ("Which file defines the class ThreadedTaskDispatcher?", r"\btask\.py"),
    ("What is the default connection limit?", r"\b100\b"),
    ("Which class does TempfileBasedBuffer inherit from?", r"\bFileBasedBuffer"),
    ("After how many seconds does an inactive channel time out by default?", r"\b120\b"),
    ("Which HTTP status code does RequestHeaderFieldsTooLarge have?", r"\b431\b"),
    ("Which function parses an HTTP date?", r"\bparse_http_date\b"),
    ("What is the value of STRBUF_LIMIT?", r"\b8,?192\b"),
    ("Which exception does undquote raise for invalid quoting?", r"\bValueError\b"),
    ("What is the name of the logger for the queue?", r"\bwaitress\.queue\b"),
    ("What are the default permissions of the Unix socket?", r"(\b|0o?)600\b"),
    ("Which class receives a chunked request body?", r"\bChunkedReceiver\b"),
    ("What is the largest request header that is accepted by default, in bytes?", r"\b262,?144\b"),
    ("Which exception is raised if start_response is called a second time?", r"\bAssertionError\b"),
    ("In which file is create_server defined?", r"\bserver\.py"),
    ("What is the default server name?", r"\bwaitress\.invalid\b"),
]
BIN = Path(sys.executable).parent
PR_SET_CHILD_SUBREAPER = 36


def ask(question: str, model: str, project: Path, home: Path) -> tuple[dict, float, float]:
    """The result, with the seconds and the CPU seconds that it took."""
    command = [BIN / "ciri", "do", "--json", "--model", model, question]
    before, env = os.times(), {**os.environ, "CIRI_HOME": str(home)}
    started = time.monotonic()
    run = subprocess.run(command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if not run.stdout:
        sys.exit(run.stderr)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return json.loads(run.stdout.splitlines()[-1]), time.monotonic() - started, cpu


def main(model: str = "local") -> None:
    if sys.platform == "linux":  # Adopts a server that is slow to die, so that its CPU time is counted.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory() as folder:
        project, home = Path(folder, "project"), Path(folder, "home")
        install = ["pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--target", project, PACKAGE]
        subprocess.run([BIN / "uv", *install], check=True)
        (project / ".ciri").mkdir()
        # The first call downloads the model and reads the standing prompt, which later ones need not.
        if (first := ask("Say hello.", model, project, home)[0])["status"] != "completed":
            sys.exit(first["reason"])

        right, delegated, times = 0, 0, []
        for question, expected in QUESTIONS:
            result, seconds, cpu = ask(question, model, project, home)
            passed = result["status"] == "completed" and bool(re.search(expected, result["text"]))
            right += passed
            delegated += any(task["agent"] == "explore" for task in result["tasks"])
            times.append((seconds, cpu))
            verdict, answer = "right" if passed else "WRONG", result["text"] or result["reason"]
            print(f"{verdict} {seconds:4.0f} s {cpu:4.0f} CPU s  {question}\n      {answer!r}", flush=True)

    seconds, cpu = map(statistics.median, zip(*times, strict=True))
    print(f"\n{model}: {right} of {len(QUESTIONS)} right, {delegated} delegated to explore.")
    print(f"The median question took {seconds:.0f} s and {cpu:.0f} CPU s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
