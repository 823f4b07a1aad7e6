"""A hub on loopback, and a model with random weights that loads at once."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import numpy as np
import pytest
from gguf.vocab import bytes_to_unicode

from ciri_local_model.convert import convert

COMMIT = "c0ffee" * 6 + "c0ff"
TEMPLATE = "{% for m in messages %}{{ m.role + ': ' + m.content + '<|end|>' }}{% endfor %}assistant: "


class Hub(ThreadingHTTPServer):
    """Like Hugging Face, it redirects to a store for large files, and gives their hash as it does so."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        #: The path and first byte of each download from the store, and every path that was asked for.
        self.downloads, self.asked = [], []
        #: Each download from the store takes the next of `cut`, `stall`, `damage` and `ignore range`.
        self.faults = []
        self.go_on = threading.Event()
        self.claimed_size = None


class HubHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub = self.server
        hub.asked.append(self.path)
        path = self.path.removeprefix("/api/models").removeprefix("/store")
        repository, _, name = path[1:].partition(f"/resolve/{COMMIT}/")
        if (files := hub.repositories.get(repository)) is None:
            return self.send(403)
        if not name:
            listing = {"sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            return self.send(200, json.dumps(listing).encode())
        if self.path.startswith("/store"):
            return self.serve_large(name, files[name])
        if name.endswith((".gguf", ".safetensors")):
            etag = f'"{hashlib.sha256(files[name]).hexdigest()}"'
            return self.send(302, headers={"Location": f"/store{path}", "X-Linked-ETag": etag})
        return self.send(200, files[name])

    do_HEAD = do_GET

    def serve_large(self, name, content):
        hub = self.server
        if self.command == "HEAD":
            return self.send(200, size=hub.claimed_size or len(content), headers={"ETag": f'"{"0" * 64}"'})
        fault = hub.faults.pop(0) if hub.faults else None
        start = 0 if fault == "ignore range" else int(self.headers.get("Range", "bytes=0-")[6:-1])
        hub.downloads.append((name, start))
        rest = content[start:-1] + b"?" if fault == "damage" else content[start:]
        self.send(206 if start else 200, rest[: len(rest) // 2], size=len(rest))
        if fault == "stall":
            hub.go_on.wait()
        with suppress(ConnectionError):
            return self.wfile.write(b"" if fault == "cut" else rest[len(rest) // 2 :])

    def send(self, status, body=b"", size=None, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": size or len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


@pytest.fixture
def hub(ciri, tmp_path):
    """It also gives `ciri` an empty cache, and the subagent `yes`, which any model can play."""
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        server.cache = tmp_path / "cache" / "models"
        ciri.env.update(HF_ENDPOINT=server.url, CIRI_CACHE=str(server.cache.parent))
        ciri.env.pop("HF_TOKEN", None)
        ciri.subagent("yes", tools=[], output_schema={"const": "yes"})
        yield server
        server.go_on.set()
        server.shutdown()


@pytest.fixture(scope="session")
def tiny_safetensors():
    """A repository's files, by name."""
    width, letters = 128, [*bytes_to_unicode().values(), "ab"]
    config = {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "hidden_size": width,
        "intermediate_size": width,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "vocab_size": len(letters) + 1,
        "bos_token_id": len(letters),
        "eos_token_id": len(letters),
    }
    tokenizer = {
        "model": {"vocab": {letter: number for number, letter in enumerate(letters)}, "merges": ["a b"]},
        "added_tokens": [{"id": len(letters), "content": "<|end|>", "special": True}],
        "pre_tokenizer": {"pretokenizers": [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]},
    }
    matrices = [*(f"self_attn.{x}_proj" for x in "qkvo"), *(f"mlp.{x}_proj" for x in ("gate", "up", "down"))]
    shapes = {"embed_tokens": (config["vocab_size"], width), "norm": (width,)}
    shapes |= {f"layers.0.{name}": (width, width) for name in matrices}
    shapes |= {f"layers.0.{name}_layernorm": (width,) for name in ("input", "post_attention")}
    header, data, random = {}, b"", np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.normal(0, 0.1, shape).astype("<f2").tobytes()
        offsets = [len(data), len(data := data + values)]
        header[f"model.{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": offsets}
    head = json.dumps(header).encode()
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": json.dumps({"chat_template": TEMPLATE}).encode(),
        "model.safetensors": len(head).to_bytes(8, "little") + head + data,
    }


@pytest.fixture(scope="session")
def tiny_gguf(tiny_safetensors, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    for name, content in tiny_safetensors.items():
        (folder / name).write_bytes(content)
    assert list(convert(folder, folder / "tiny.gguf"))[-1] == 100
    assert gguf.GGUFReader(folder / "tiny.gguf").tensors
    return (folder / "tiny.gguf").read_bytes()
