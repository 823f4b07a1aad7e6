"""Pages a second and peak memory of `web_crawl`, on Debian's python3-doc served from loopback.

    python benchmarks/crawl.py [--pages 200] [--runs 3]

It runs the installed `ciri` against a scripted model. The peer is wget, which downloads the same pages
and converts none. Memory is read from /proc, so this needs Linux.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ciri_core.testing import Ciri, ScriptedModel, call

DOCS = Path("/usr/share/doc/python3/html")


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    command = [sys.executable, "-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--protocol", "HTTP/1.1"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield f"http://127.0.0.1:{server.stdout.readline().split()[5]}"
        finally:
            server.kill()


def megabytes(pid: int) -> float:
    """The resident memory of a process and its descendants."""
    total = 0.0
    with suppress(OSError, IndexError):
        total += int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(megabytes(int(child)) for child in children.read_text().split())
    return total


def crawl(url: str, pages: int, cache: Path) -> tuple[float, float, list[str]]:
    """Seconds from the tool's start to its result, peak megabytes, and the URLs that were saved."""
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, closing(Ciri(Path(folder), model)) as ciri:
        ciri.settings(downloads="allow", plugins={"disabled": ["router"]}, browser={"executable": "no-browser"})
        model.script(call("web_crawl", url=url, max_pages=pages, max_depth=5), "Done.")
        process = ciri.start("do", "--json", f"Crawl {url}", env={"CIRI_CACHE": str(cache)})
        samples: list[float] = []

        def watch() -> None:
            while process.poll() is None:
                samples.append(megabytes(process.pid))
                time.sleep(0.02)

        threading.Thread(target=watch, daemon=True).start()
        at = {json.loads(line)["type"]: time.perf_counter() for line in process.stdout}
        saved = [page.read_text().split()[1] for page in ciri.core.glob("results/*/crawl-*/pages/*")]
        if process.wait() or len(saved) != pages or "notice" in at:
            sys.exit(f"The crawl saved {len(saved)} pages, or warned:\n{process.stderr.read()}")
        return at["tool_ended"] - at["tool_started"], max(samples), saved


def download(urls: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run(["wget", "--quiet", "--no-proxy", "--no-http-keep-alive", *urls], cwd=folder, check=True)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--pages", type=int, default=200)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if not DOCS.is_dir() or not shutil.which("wget"):
        sys.exit("This needs the Debian packages python3-doc and wget.")

    with serving(DOCS) as site, tempfile.TemporaryDirectory() as cache:
        start = f"{site}/library/index.html"
        crawl(start, 1, Path(cache))  # Installs crawl4ai.
        runs = [crawl(start, options.pages, Path(cache)) for _ in range(options.runs)]
        urls = runs[0][2]
        peer = statistics.median(download(urls) for _ in range(options.runs))

    seconds = statistics.median(run[0] for run in runs)
    size = sum((DOCS / url.removeprefix(f"{site}/")).stat().st_size for url in urls)
    print(f"{options.pages} pages, {size / 1e6:.1f} MB of HTML, median of {options.runs} runs")
    print(f"web_crawl: {seconds:.2f} s, {options.pages / seconds:.1f} pages a second")
    print(f"peak memory, with the converter: {max(run[1] for run in runs):.0f} MB")
    print(f"wget, downloading alone: {peer:.2f} s, so web_crawl takes {seconds / peer:.1f} times as long")


if __name__ == "__main__":
    main()
