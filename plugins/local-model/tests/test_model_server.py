import os
import signal
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from ciri_core.testing import require, wait_until

ASK = ("do", "--agent", "yes", "--model", "local/tiny.gguf")
# It holds each request once the model has replied, until the file `go` exists.
HOLD = """
import pathlib, time
from ciri_core import hookimpl

@hookimpl
def ciri_event(event):
    while event.type == "reply" and not pathlib.Path("go").exists():
        pathlib.Path("held").touch()
        time.sleep(0.02)
"""


@pytest.fixture(autouse=True)
def model_file(ciri, hub, tiny_gguf):
    return ciri.write("tiny.gguf", tiny_gguf)


def server_of(ciri):
    """Its folder in /proc."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            arguments = (process / "cmdline").read_bytes().split(b"\0")
            if (process / "cwd").resolve() == ciri.project and arguments[3:4] == [b"ciri_local_model.serve"]:
                return process
    return None


def held(ciri, *arguments):
    require(Path("/proc/net/tcp").exists(), "Linux")
    ciri.plugin("hold", HOLD)
    process = ciri.start(*arguments)
    wait_until((ciri.project / "held").exists)
    return process, server_of(ciri)


def test_the_server_is_on_loopback_wants_its_key_and_ends_with_a_killed_ciri(ciri):
    process, server = held(ciri, *ASK, "Well?")
    sockets = {str(link.readlink()) for link in (server / "fd").iterdir()}
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    ((host, port),) = (row[1].split(":") for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets)
    assert host == "0100007F"
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"http://127.0.0.1:{int(port, 16)}/completion", b'{"prompt": "a"}')
    assert (server / "cmdline").read_bytes().endswith(b"ciri_local_model.serve\0")
    assert b"sk-scripted-key" not in (server / "environ").read_bytes()

    process.kill()
    wait_until(lambda: not server_of(ciri), timeout=10)


def test_a_server_that_dies_is_started_again(ciri):
    # Decoding cannot enforce `not`, so the kernel asks the model again, and gives up after three answers.
    ciri.subagent("yes", tools=[], output_schema={"const": "yes", "not": {"type": "string"}})
    process, server = held(ciri, *ASK, "--json", "Well?")
    os.kill(int(server.name), signal.SIGKILL)
    ciri.write("go", "")
    events = process.communicate()[0]
    assert (events.count('"retry"'), events.count('"reply"')) == (1, 3)


def test_the_projects_own_modules_are_not_run(ciri):
    ciri.write("xllamacpp.py", "open('ran', 'w')")
    assert ciri(*ASK, "Well?").code == 0
    assert not (ciri.project / "ran").exists()


@pytest.mark.parametrize(("kept", "cause"), [(slice(4, None), "invalid magic"), (slice(-5000), "corrupted")])
def test_a_corrupt_file_is_named_with_the_cause(ciri, model_file, kept, cause):
    model_file.write_bytes(model_file.read_bytes()[kept])
    run = ciri(*ASK, "Well?")
    assert run.code == 1 and f"Cannot load {model_file}" in run.stderr and cause in run.stderr


@pytest.mark.parametrize(("name", "cause"), [("local/gone.gguf", "does not exist"), ("local/word", "local/OWNER/REPO")])
def test_a_wrong_name_is_a_usage_error(ciri, name, cause):
    run = ciri("do", "--model", name, "Well?")
    assert run.code == 2 and cause in run.stderr


def test_a_request_that_cannot_fit_says_so(ciri):
    run = ciri(*ASK, "Well?", input="1234567890" * 1000)
    assert run.code == 1 and "does not fit the model's context" in run.stderr
