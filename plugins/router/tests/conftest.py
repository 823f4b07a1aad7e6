import hashlib
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ciri_core.testing import require
from ciri_router import model as embedding_model

TRADES = """plumbing gardening baking pottery sailing astronomy knitting beekeeping carpentry fencing chess opera
taxes visas insurance payroll dentistry geology poetry cycling"""


@pytest.fixture(scope="session")
def model_files(tmp_path_factory):
    """The real model, downloaded once into Hugging Face's own cache."""
    folder = tmp_path_factory.mktemp("model")
    download = subprocess.run([sys.executable, "-m", "ciri_router.download", folder], capture_output=True)
    require(download.returncode == 0, f"{embedding_model.NAME} from Hugging Face")
    return {name: (folder / name).read_bytes() for name in embedding_model.FILES}


@pytest.fixture
def crowd(ciri, tmp_path):
    """`ciri` with more than 20 subagents, empty caches, and no hub to reach."""
    for trade in TRADES.split():
        ciri.subagent(trade, description=f"Answers questions about {trade}.")
    ciri.subagent("vet", description="Advises on the health of dogs, cats and other pets.")
    ciri.env |= {"CIRI_CACHE": str(tmp_path / "cache"), "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    return ciri


@pytest.fixture
def model_folder(tmp_path, model_files):
    """Where `crowd` finds the model, already downloaded."""
    folder = tmp_path / "cache/router" / f"{embedding_model.NAME}-{embedding_model.REVISION[:8]}"
    for name, data in model_files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


@pytest.fixture
def hub(crowd, model_files):
    """A loopback hub that serves the model to `crowd`. Until `flowing` is set, it stalls half way through a file."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.paths.append(self.path)
            data = server.files.get(self.path.partition(f"/{embedding_model.REVISION}/")[2], b"")
            self.send_response(200 if data else 404)
            self.send_header("X-Repo-Commit", embedding_model.REVISION)
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            return data

        def do_GET(self):
            data = self.do_HEAD()
            self.wfile.write(data[: len(data) // 2])
            server.started.set()
            server.flowing.wait()
            self.wfile.write(data[len(data) // 2 :])

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # Tests kill the client.
    server.files, server.paths = dict(model_files), []
    server.started, server.flowing = threading.Event(), threading.Event()
    server.flowing.set()
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    crowd.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
    yield server
    server.flowing.set()
    server.shutdown()
    server.server_close()
