import json
import os
import signal

import pytest

from ciri_core.testing import wait_until
from ciri_local_model.fetching import best_gguf

ASK = ("do", "--agent", "yes", "--model", "local/acme/tiny", "Well?")
YES = '"yes"\n'


@pytest.fixture
def published(hub, tiny_gguf):
    hub.repositories["acme/tiny"] = {"tiny-Q4_0.gguf": tiny_gguf}


def has_begun(hub):
    return any(file.stat().st_size for file in hub.cache.glob("*.partial/*/*.gguf"))


def test_the_default_is_the_published_gguf_and_then_needs_no_network(ciri, hub, tiny_gguf):
    hub.repositories["ggml-org/SmolLM3-3B-GGUF"] = {"S-f16.gguf": b"large", "S-Q4_K_M.gguf": tiny_gguf}
    assert "local is not downloaded" in ciri("doctor", env={"CIRI_MODEL": "local"}).stdout

    first = ciri("do", "--json", "--agent", "yes", "--model", "local", "Well?")
    assert (first.result["text"], first.result["usage"]["cost_usd"]) == ('"yes"', 0)
    last = [event for event in first.events if event["type"] == "progress"][-1]
    assert last["done"] == last["total"] == len(tiny_gguf)

    hub.asked.clear()
    assert ciri("do", "--agent", "yes", "--model", "local", "Well?").stdout == YES
    assert "SmolLM3-3B.gguf" in ciri("doctor", env={"CIRI_MODEL": "local"}).stdout
    assert not hub.asked


def test_where_the_gguf_is_refused_the_safetensors_are_converted_and_removed(ciri, hub, tiny_safetensors):
    hub.repositories["HuggingFaceTB/SmolLM3-3B"] = tiny_safetensors
    assert ciri("do", "--agent", "yes", "--model", "local", "Well?").stdout == YES
    assert not list(hub.cache.rglob("*.safetensors"))


def test_ctrl_c_leaves_a_stalled_download_and_the_next_run_goes_on_with_it(ciri, hub, published):
    hub.faults = ["stall"]
    process = ciri.start(*ASK)
    wait_until(lambda: has_begun(hub))
    process.send_signal(signal.SIGINT)
    assert process.wait(10) == 130

    assert ciri(*ASK).stdout == YES
    assert hub.downloads[1][1] > 0


@pytest.mark.parametrize("faults", [["cut", "cut"], ["cut", "ignore range"]])
def test_a_dropped_connection_is_retried(ciri, hub, published, tiny_gguf, faults):
    hub.faults = faults
    assert ciri(*ASK).stdout == YES
    assert (hub.cache / "acme--tiny.gguf").read_bytes() == tiny_gguf


def test_a_killed_conversion_is_redone_without_downloading_again(ciri, hub, tiny_safetensors):
    hub.repositories["acme/tiny"], hub.faults = tiny_safetensors, ["stall"]
    process = ciri.start(*ASK)
    (weights,) = wait_until(lambda: list(hub.cache.rglob("model.safetensors")))
    # A pipe in place of its output holds the converter halfway.
    os.mkfifo(output := weights.with_name("converted.gguf"))
    hub.go_on.set()
    with output.open("rb") as pipe:
        start = pipe.read(1000)
        process.kill()
        process.wait()
    output.unlink()
    output.write_bytes(start)

    assert ciri(*ASK).stdout == YES
    assert len(hub.downloads) == 1


def test_two_processes_download_once(ciri, hub, published):
    hub.faults = ["stall"]
    first = ciri.start(*ASK)
    wait_until(lambda: has_begun(hub))
    second = ciri.start(*ASK)
    assert any("Waiting for another download" in line for line in second.stderr)
    hub.go_on.set()
    assert [process.communicate()[0] for process in (first, second)] == [YES, YES]
    assert len(hub.downloads) == 1


def test_a_damaged_download_is_never_loaded(ciri, hub, published):
    hub.faults = ["damage"]
    run = ciri(*ASK)
    assert run.code == 1 and "checksum" in run.stderr
    assert not list(hub.cache.rglob("*.gguf"))


def test_a_model_too_large_for_the_disk_is_refused_before_its_download(ciri, hub, published):
    hub.claimed_size = 10**17
    run = ciri(*ASK)
    assert run.code == 1 and "GB free" in run.stderr and "CIRI_CACHE" in run.stderr
    assert not hub.downloads


def test_an_unknown_architecture_is_refused_before_its_weights_are_fetched(ciri, hub, tiny_safetensors):
    hub.repositories["acme/tiny"] = tiny_safetensors | {"config.json": json.dumps({"model_type": "bert"}).encode()}
    run = ciri(*ASK)
    assert run.code == 1 and "its architecture is bert" in run.stderr
    assert not hub.downloads


def test_a_refused_repository_is_named(ciri, hub):
    run = ciri(*ASK)
    assert run.code == 1 and "acme/tiny answered 403" in run.stderr


def test_the_best_gguf_is_a_whole_four_bit_model():
    names = ["README.md", "mmproj-q4_0.gguf", "m-q4_0-00001-of-00002.gguf", "m-f16.gguf", "m-Q8_0.gguf"]
    assert best_gguf([*names, "m-Q4_K_M.GGUF"]) == "m-Q4_K_M.GGUF"
    assert best_gguf(names) == "m-Q8_0.gguf"
    assert best_gguf(names[:3]) is None
