"""How well requests reach the right subagent, through the installed `ciri` command.

    python benchmarks/routing.py DATA

DATA is a folder with MetaTool's `agents.json` and `dev.jsonl`; docs/routing.md describes them. The router was
tuned on the even-numbered requests and on routing_requests/tuning.txt, which `--tuning` measures. Without it, the
figures come from the other half and from held_out.txt. Exits 1 if a target is missed.
"""

import argparse
import json
import random
import resource
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ciri_core.testing import Ciri, ScriptedModel
from ciri_router.embeddings import Encoder
from ciri_router.keywords import Keywords

REQUESTS = Path(__file__).with_name("routing_requests")
# The ordinary requests mention these subagents' topics most, which makes them the hardest handful.
TEMPTING = ["weather-tool", "chart-tool", "pdf-exporter", "word-counter", "tax-calculator", "create-qr-code"]

Agent = dict[str, Any]


class Benchmark:
    def __init__(self, data: Path, scratch: Path, tuning: bool, verbose: bool) -> None:
        self.scratch, self.verbose, self.missed = scratch, verbose, False
        self.agents: list[Agent] = json.loads((data / "agents.json").read_text(encoding="utf-8"))
        labelled = [json.loads(line) for line in (data / "dev.jsonl").read_text(encoding="utf-8").splitlines()]
        self.measured, self.other = (labelled[::2], labelled[1::2]) if tuning else (labelled[1::2], labelled[::2])
        self.ordinary = [line.lstrip("+") for line in read_lines("tuning.txt" if tuning else "held_out.txt")]

    @contextmanager
    def ciri(self, agents: Sequence[Agent], embeddings: bool = True) -> Iterator[Ciri]:
        with ScriptedModel() as model, closing(Ciri(Path(tempfile.mkdtemp(dir=self.scratch)), model)) as ciri:
            ciri.settings(downloads="allow" if embeddings else "never")
            ciri.env["CIRI_CACHE"] = str(self.scratch / ("cache" if embeddings else "empty"))
            for agent in agents:
                ciri.subagent(**agent)
            yield ciri

    def route(self, agents: Sequence[Agent], requests: Sequence[str], embeddings: bool = True) -> list[dict[str, Any]]:
        with self.ciri(agents, embeddings) as ciri:
            lines = "".join(" ".join(request.split()) + "\n" for request in requests)
            run = ciri("route", "-", "--json", input=lines, timeout=600)
        if run.code or (embeddings and "keywords" in run.stderr):
            sys.exit(run.stderr)
        return run.events

    def report(self, what: str, figure: str, target: str = "", met: bool = True) -> None:
        self.missed |= not met
        print(f"  {what:<52}{figure:>18}  {target}{'' if met else '  MISSED'}".rstrip(), flush=True)

    def ranking(self) -> None:
        examples = defaultdict(list)
        for item in self.other:
            examples[item["agent"]].append(item["query"])
        with_examples = [{**agent, "examples": examples[agent["name"]][:5]} for agent in self.agents]
        for title, agents, embeddings in (
            ("Names and descriptions", self.agents, True),
            ("With up to five examples", with_examples, True),
            ("Keywords alone", self.agents, False),
        ):
            print(f"{title}: {len(self.measured)} requests, {len(agents)} subagents and the built-ins")
            routes = self.route(agents, [item["query"] for item in self.measured], embeddings)
            pairs = list(zip(self.measured, routes, strict=True))
            judged = embeddings and agents is self.agents
            for best, least in ((1, 0.60), (10, 0.86)):
                share = statistics.mean(i["agent"] in [c["name"] for c in r["candidates"][:best]] for i, r in pairs)
                target = (f"at least {least:.0%}", share >= least) if judged else ()
                self.report(f"top {best}", f"{share:.1%}", *target)
            handed = [(item, route["handoff"]) for item, route in pairs if route["handoff"]]
            wrong = [(item["query"], name) for item, name in handed if name != item["agent"]]
            right = 1 - len(wrong) / max(len(handed), 1)
            self.report("handed off", f"{len(handed) / len(pairs):.1%}")
            self.report("of those, to the right subagent", f"{right:.1%}", "at least 95%", right >= 0.95)
            self.show(wrong)

    def baseline(self) -> None:
        """The peer: the same model's cosine with name and description, plus 0.05 times BM25 scaled to the best."""
        with self.ciri(self.agents[:21]) as ciri:
            ciri("route", "hello")  # Downloads the model.
        encoder = Encoder(next((self.scratch / "cache/router").iterdir()))

        def embed(text: str) -> Any:
            return (mean := encoder.tokens(text).mean(0)) / np.linalg.norm(mean)

        texts = [f"{agent['name'].replace('-', ' ')}: {agent['description']}" for agent in self.agents]
        vectors, keywords, ranks = np.array([embed(text) for text in texts]), Keywords(texts), []
        for item in self.measured:
            matches = np.array(keywords.scores(item["query"]))
            order = np.argsort(-(vectors @ embed(item["query"]) + 0.05 * matches / (matches.max() or 1)))
            ranks.append([self.agents[index]["name"] for index in order].index(item["agent"]))
        print("A simple hybrid, for comparison, without the built-ins")
        for best in (1, 10):
            self.report(f"top {best}", f"{statistics.mean(rank < best for rank in ranks):.1%}")

    def restraint(self) -> None:
        """`ciri route` does not know which lines are follow-ups, so a real thread hands off no more than this."""
        print(f"Wrong handoffs among {len(self.ordinary)} ordinary coding requests and follow-ups")
        tempting = [agent for agent in self.agents if agent["name"] in TEMPTING]
        others = random.Random(0).sample([agent for agent in self.agents if agent not in tempting], 12)
        for agents, embeddings in (
            (self.agents, True),
            (self.agents, False),
            (tempting + others, True),  # With the built-ins, just enough for the model to be loaded.
            (tempting, False),
            (others[:5], False),
            ([], False),
        ):
            routes = self.route(agents, self.ordinary, embeddings)
            wrong = [(text, r["handoff"]) for text, r in zip(self.ordinary, routes, strict=True) if r["handoff"]]
            share = len(wrong) / len(routes)
            what = f"built-ins and {len(agents)} subagents, {'embeddings' if embeddings else 'keywords'}"
            self.report(what, f"{len(wrong)} ({share:.1%})", "under 1%", share < 0.01)
            self.show(wrong)

    def phrases(self) -> None:
        cases = [line.split("\t") for line in read_lines("phrases.tsv")]
        print(f"Natural uses of the built-ins' trigger phrases that reach them, of {len(cases)}")
        for agents in ([], self.agents):
            routes = self.route(agents, [text for _, text in cases])
            wrong = [
                (text, r["handoff"]) for (name, text), r in zip(cases, routes, strict=True) if r["handoff"] != name
            ]
            # Among many, a specialist in the request's subject may rightly take it.
            target = () if agents else ("all", not wrong)
            self.report(f"built-ins and {len(agents)} subagents", str(len(cases) - len(wrong)), *target)
            self.show(wrong)

    def crowd(self) -> None:
        print("600 subagents and 200 skills")
        # Published agent files have descriptions of some hundreds of characters, so three are joined.
        sample = random.Random(0).sample
        texts = [" ".join(agent["description"] for agent in sample(self.agents, 3))[:1000] for _ in range(800)]
        body = "Work step by step, and say what you did.\n" * 100
        with self.ciri([]) as bare, self.ciri([]) as crowded:
            for number, text in enumerate(texts):
                path = f".claude/agents/item-{number}.md" if number < 600 else f".ciri/skills/item-{number}/SKILL.md"
                crowded.write(path, f"---\nname: item-{number}\ndescription: {json.dumps(text)}\n---\n{body}")
            found = [len(crowded(kind, "list", "--json").json) for kind in ("agents", "skills")]
            if found[0] < 600 or found[1] < 200:
                sys.exit(f"Only {found[0]} subagents and {found[1]} skills loaded.")
            cold, _ = one_shot(crowded), one_shot(bare)
            pairs = [(one_shot(crowded), one_shot(bare)) for _ in range(5)]
            size = crowded.model.requests[-1].size
        many, none = map(statistics.median, zip(*pairs, strict=True))
        self.report("first model request", f"{size / 1000:.1f} KB", "under 20 KB", size < 20_000)
        self.report("first start, CPU", f"{cold:.1f} s")
        self.report(
            f"warm start, CPU beyond the {none:.2f} s with none", f"{many - none:.2f} s", "under 1 s", many - none < 1
        )

    def show(self, wrong: Sequence[tuple[str, str | None]]) -> None:
        for text, name in wrong if self.verbose else ():
            print(f"      {name}: {text[:140]}")


def one_shot(ciri: Ciri) -> float:
    """The CPU seconds of one `ciri do`."""
    ciri.model.script("Done.")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run = ciri("do", "Why does the test of the currency parser fail?", timeout=600)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if run.code:
        sys.exit(run.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def read_lines(name: str) -> list[str]:
    return [line for line in (REQUESTS / name).read_text(encoding="utf-8").splitlines() if not line.startswith("#")]


def main() -> None:
    parts = ["ranking", "baseline", "restraint", "phrases", "crowd"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true", help="measure the requests that the router was tuned on")
    parser.add_argument("--only", choices=parts, action="append", help="run this part; repeatable")
    parser.add_argument("--verbose", action="store_true", help="print each mistake")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options.data, Path(scratch), options.tuning, options.verbose)
        for part in options.only or parts:
            getattr(benchmark, part)()
    sys.exit(benchmark.missed)


if __name__ == "__main__":
    main()
