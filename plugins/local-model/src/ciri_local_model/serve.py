"""A program that runs llama.cpp's server on loopback, and prints its address once the model is loaded.

Its settings come as a line of JSON on standard input, where other users cannot read the key.
"""

import json
import os
import sys

import xllamacpp  # type: ignore[import-untyped]

# Progress is reported, and a dropped request noticed, only between batches.
_BATCH_TOKENS = 128
_WARNINGS = 2


def serve(model: str, key: str, context_tokens: int, states: str) -> None:
    params = xllamacpp.CommonParams()
    params.model.path, params.slot_save_path = model, f"{states}/"
    params.hostnames, params.port, params.api_keys, params.ui = ["127.0.0.1"], 0, [key], False
    params.n_ctx, params.n_parallel, params.n_batch = context_tokens, 1, _BATCH_TOKENS
    params.cache_ram_mib, params.warmup, params.verbosity = 0, False, _WARNINGS
    # Left alone, llama.cpp counts the machine's cores, even those that this process may not use.
    if hasattr(os, "sched_getaffinity") and (allowed := len(os.sched_getaffinity(0))) != os.cpu_count():
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = allowed
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    serve(**json.loads(sys.stdin.readline()))
