"""Runs in crawl4ai's environment: reads `[id, html]` a line, and writes `[id, markdown]`."""

import importlib
import json
import sys


def main(environment: str) -> None:
    # The converter stands alone. Importing it through its package would load a browser driver and litellm.
    sys.path.append(f"{environment}/crawl4ai")
    converter = importlib.import_module("html2text").CustomHTML2Text
    for line in sys.stdin:
        number, html = json.loads(line)
        page = converter()
        # Emphasis marks garble signatures such as `f(a, *, b)`, and without <sup> 10³ would read as 103.
        page.update_params(body_width=0, ignore_emphasis=True, include_sup_sub=True)
        print(json.dumps([number, page.handle(html)]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
