"""Starts the `ciri` command. It stands outside `ciri_core` so that it runs before any of that is imported."""

import gc
import sys


def main() -> None:
    # Nearly all that start-up makes lives until exit, so looking for cycles in it is wasted time.
    gc.set_threshold(50_000)
    try:
        from .cli import main as run
    except KeyboardInterrupt:
        sys.exit(130)
    try:
        run()
    finally:
        gc.freeze()
