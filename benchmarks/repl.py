"""Times the REPL in a pseudo-terminal, and prints the table of docs/performance.md. It needs Linux.

    .venv/bin/python benchmarks/repl.py [--runs N]

Runs alternate between what is compared, and each figure is a median. It exits 1 if the prompt comes later
than `llm` finishes a one-shot, or if ten times the text costs more than fifteen times the CPU.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from peers import measure, peer

from ciri_core.testing import Ciri, Say, ScriptedModel, wait_until

CODE = "def step_{n}(items):\n    return [item * {n} for item in items if item]\n\n"
PROSE = "Part {n} has **bold** words, some `code` and enough more words to wrap once on an ordinary screen. "
#: The start of an answer, and the piece that is repeated after it.
SHAPES = {
    "mixed Markdown": ("", f"## Part {{n}}\n\n{PROSE}\n\n- one\n- two\n\n```python\n{CODE}```\n\n"),
    "one code block": ("```python\n", CODE),
    "one long line": ("", PROSE),
}
# 40 characters at a time: 20 KB a second, which is faster than any model.
PAUSE = 0.002


def answer(shape, size):
    start, piece = SHAPES[shape]
    return (start + "".join(piece.format(n=n) for n in range(size // len(piece) + 9)))[:size]


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def seconds_to_prompt(ciri):
    start = time.perf_counter()
    terminal = ciri.terminal()
    wait_until(lambda: b"You >" in terminal.output)
    seconds = time.perf_counter() - start
    terminal.send("/exit\r")
    assert terminal.wait() == 0
    return seconds


def cpu_of_answer(ciri, text):
    """After a short answer, so that imports are left out."""
    ciri.model.script(answer("mixed Markdown", 300), Say(text, pause=PAUSE))
    terminal = ciri.terminal()
    wait_until(lambda: b"You >" in terminal.output)
    for turn in (1, 2):
        before = cpu_seconds(terminal.process)
        terminal.send("write\r")
        wait_until(lambda turn=turn: terminal.output.count("✓ completed".encode()) == turn, 300)
    seconds = cpu_seconds(terminal.process) - before
    terminal.send("/exit\r")
    assert terminal.wait() == 0
    return seconds


def medians(runs, *measures):
    rounds = [[one() for one in measures] for _ in range(runs)]
    return [median(figures) for figures in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, closing(Ciri(Path(folder), model)) as ciri:
        models = [{"model_id": "scripted", "model_name": "scripted", "api_base": model.url}]
        settings = ciri.write(Path(folder, "llm/extra-openai-models.yaml"), json.dumps(models))
        command, env = [peer("llm") / "llm", "-m", "scripted", "hi"], ciri.env | {"LLM_USER_PATH": str(settings.parent)}
        model.script("done")
        pair = lambda: seconds_to_prompt(ciri), lambda: measure(command, env=env, cwd=ciri.project, answer="done").wall
        medians(1, *pair)  # Warms caches.
        ours, theirs = medians(runs, *pair)
        print("| Measure | ciri | Against | Ratio |\n|---|---|---|---|")
        print(f"| Time to the prompt | {ours:.2f} s | `llm`'s one-shot: {theirs:.2f} s | {ours / theirs:.2f} |")
        passed = ours < theirs
        for shape in SHAPES:
            long, short = answer(shape, 100_000), answer(shape, 10_000)
            large, small = medians(runs, *(lambda text=text: cpu_of_answer(ciri, text) for text in (long, short)))
            print(f"| CPU for 100 KB of {shape} | {large:.2f} s | 10 KB: {small:.2f} s | {large / small:.1f} |")
            passed &= large < 15 * small
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
