"""Scores the embedded model on small questions about websocket-client 1.8.0, through the real `ciri do`.

    .venv/bin/python benchmarks/local_model.py [MODEL]

The prompt and moves were tuned on other codebases (requests and waitress). These questions and their
model-labelled answers were written before any was run. Do not tune on them. An answer is right if it matches
the question's pattern; every answer is printed, so that a lucky match can be seen.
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

PACKAGE = "websocket-client==1.8.0"
QUESTIONS = [
    ("How many redirects does connect follow by default?", r"\b(3|three)\b"),
    ("Which file defines the class SimpleCookieJar?", r"\bwebsocket/_cookiejar\.py"),
    ("What is the value of STATUS_MESSAGE_TOO_BIG?", r"\b1009\b"),
    ("Which class does SSLDispatcher inherit from?", r"\bDispatcherBase\b"),
    ("Which protocol version is sent in the handshake?", r"\b13\b"),
    ("Which exception does parse_url raise for an unknown scheme?", r"\bValueError\b"),
    ("Which function checks that bytes are valid UTF-8?", r"validate_utf8\b"),
    ("What is the name of the logger?", r"""["'`]websocket["'`]|(named|is) websocket\b"""),
    ("Which hosts bypass the proxy by default?", r"localhost.*127\.0\.0\.1|127\.0\.0\.1.*localhost"),
    ("How many random bytes are in the Sec-WebSocket-Key?", r"\b16\b"),
    ("Which exception is raised when a ping message is too long?", r"\bWebSocketProtocolException\b"),
    ("In which file is create_connection defined?", r"\bwebsocket/_core\.py"),
    ("Which socket option is set by default?", r"\bTCP_NODELAY\b"),
    ("Which function turns tracing on?", r"\benableTrace\b"),
    ("Which exception does _tunnel raise if the proxy refuses to connect?", r"\bWebSocketProxyException\b"),
    ("Which close status means try again later?", r"\b1013\b|\bSTATUS_TRY_AGAIN_LATER\b"),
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
