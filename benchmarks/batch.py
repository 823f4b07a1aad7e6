"""What a batch costs as it grows, beside `xargs -P ciri do` and Inspect AI on the same items and scripted server."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from peers import Cost, measure, peer

from ciri_core.testing import Ciri, ScriptedModel

JOBS, RUNS, BY_XARGS = 8, 3, 40


class Bench:
    def __init__(self, ciri, model):
        self.ciri, self.model = ciri, model
        model.script(lambda request: "yes")

    def run(self, count, command, answer=""):
        """Each starts with an empty journal, and must have called the model once for each item."""
        for file in (*self.ciri.core.glob("journal.db*"), *self.ciri.project.glob("out.csv")):
            file.unlink()
        self.ciri.write("items.csv", "company\n" + "".join(f"Supplier{number}\n" for number in range(count)))
        self.model.requests.clear()
        cost = measure(command, env=self.ciri.env, cwd=self.ciri.project, answer=answer)
        assert len(self.model.requests) == count
        return cost

    def batch(self, count):
        flags = ["--items", "items.csv", "--out", "out.csv", "--jobs", str(JOBS)]
        cost = self.run(count, [self.ciri.executable, "batch", "run", "Is {{company}} still trading?", *flags])
        assert (self.ciri.project / "out.csv").read_text().count(",yes,completed,") == count
        return cost

    def xargs(self, count):
        line = f"tail -n +2 items.csv | xargs -P {JOBS} -I % ciri do --agent general 'Is % still trading?' | uniq"
        return self.run(count, ["/bin/sh", "-c", line], answer="yes")

    def inspect(self, count):
        script = Path(__file__).parent.resolve() / "peer_agents/with_inspect_ai.py"
        return self.run(count, [peer("inspect-ai") / "python", script, "items.csv", str(JOBS)])


def main():
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, closing(Ciri(Path(folder), model)) as ciri:
        bench = Bench(ciri, model)
        bench.batch(10), bench.inspect(10)  # They warm the caches.
        rounds = [
            (bench.batch(1000), bench.batch(10_000), bench.xargs(BY_XARGS), bench.inspect(1000)) for _ in range(RUNS)
        ]
    small, large, xargs, inspect = (
        Cost(*(median(getattr(cost, name) for cost in costs) for name in ("wall", "cpu", "megabytes")))
        for costs in zip(*rounds, strict=True)
    )
    rows = [
        ("CPU for 10,000 items", large.cpu, "1,000", small.cpu, "s", 12),
        ("Memory for 10,000 items", large.megabytes, "1,000", small.megabytes, "MB", 1.5),
        ("CPU for one of 1,000 items", small.cpu, "`xargs -P ciri do`", xargs.cpu / BY_XARGS * 1000, "ms", 0.1),
        ("Wall time of 1,000 items", small.wall, "Inspect AI", inspect.wall, "s", 0.5),
    ]
    print("| Measure | ciri | Against | Ratio | Limit |\n|---|---|---|---|---|")
    for label, ours, name, theirs, unit, limit in rows:
        print(f"| {label} | {ours:.1f} {unit} | {name}: {theirs:.1f} {unit} | {ours / theirs:.3g} | {limit} |")
    sys.exit(any(ours / theirs > limit for _, ours, _, theirs, _, limit in rows))


if __name__ == "__main__":
    main()
