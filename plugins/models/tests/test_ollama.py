"""A real Ollama with a tiny model, and canned replies for what that model cannot do."""

import json
import os
import re
import shutil
import socket
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from ciri_core import ContextFull, Image, Message, ModelError, Tool, ToolCall
from ciri_core.testing import require, wait_until

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
# Ollama offers tools only to a model whose template mentions them. This one leaves them out, to be quicker.
MODELFILE = '''FROM {folder}
TEMPLATE """{{{{ if .Tools }}}}{{{{ end }}}}{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER temperature 0
PARAMETER num_predict 8
'''
HELLO = Message("user", "Hello")


def filler(lines):
    """Of 12 tokens a line."""
    return "".join(f"Shelf {number % 10} holds a box of old maps.\n" for number in range(lines))


def keep_two_layers(folder):
    """All 30 take minutes to read a long request on two cores. Two talk nonsense, but count and cut the same."""
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with (folder / "model.safetensors").open("r+b") as weights:
        size = int.from_bytes(weights.read(8), "little")
        tensors = json.loads(weights.read(size))
        kept = {name: tensor for name, tensor in tensors.items() if not re.search(r"layers\.(?![01]\.)", name)}
        weights.seek(8)
        weights.write(json.dumps(kept).encode().ljust(size))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The address of an Ollama that serves `smol`, whose own context is 8,192 tokens."""
    from huggingface_hub import hf_hub_download

    require(program := shutil.which("ollama"), "ollama")
    home, folder = tmp_path_factory.mktemp("ollama"), tmp_path_factory.mktemp("weights")
    try:
        for name in FILES:
            shutil.copyfile(hf_hub_download(REPOSITORY, name), folder / name)
    except OSError:
        require(False, f"{REPOSITORY} from Hugging Face")
    keep_two_layers(folder)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{free.getsockname()[1]}"
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}

    def answers():
        with suppress(OSError), urllib.request.urlopen(url):
            return True

    (modelfile := Path(home, "Modelfile")).write_text(MODELFILE.format(folder=folder))
    with (
        (home / "log").open("w") as log,
        subprocess.Popen([program, "serve"], env=env, stdout=log, stderr=log) as ollama,
    ):
        try:
            wait_until(answers)
            subprocess.run([program, "create", "smol", "-f", modelfile], env=env, check=True, capture_output=True)
            yield url
        finally:
            ollama.terminate()


@pytest.fixture
def ollama(server, ciri, env):
    ciri.env |= {"OLLAMA_API_BASE": server, "CIRI_MODEL": "ollama/smol"}
    env(OLLAMA_API_BASE=server)
    return server


def test_a_real_ollama_reads_a_long_request_whole(ciri, ollama):
    run = ciri("do", f"{filler(380)}What is on the shelves?", "--json")
    assert run.code in (0, 3), run  # The model may talk until its limit.
    assert next(event for event in run.events if event["type"] == "reply")["usage"]["input_tokens"] > 4500


def test_a_real_ollama_refuses_what_is_longer_than_the_model_and_names_what_is_missing(ciri, ollama):
    run = ciri("do", "What is on the shelves?", input=filler(900))
    assert run.code == 1 and "8,192" in run.stderr
    run = ciri("do", "Hello", "--model", "ollama/absent")
    assert run.code == 1 and "ollama pull absent" in run.stderr


def test_a_real_ollama_is_caught_cutting_a_chat_completion(ciri, ollama):
    ciri.settings(providers={"lab": {"base_url": f"{ollama}/v1"}})
    run = ciri("do", "What is on the shelves?", "--model", "lab/smol", input=filler(550))
    assert run.code == 1 and "read only 4,096 tokens" in run.stderr


@pytest.mark.parametrize("name", ["ollama/smol", "anthropic/smol", "openai/responses/smol"])
def test_a_real_ollama_takes_a_history_in_each_format_that_it_speaks(ask, env, ollama, name):
    env(ANTHROPIC_API_BASE=ollama, OPENAI_BASE_URL=f"{ollama}/v1")
    said = Message("assistant", "Looking.", calls=(ToolCall("1", "look", '{"at": "a"}'),))
    history = [HELLO, said, Message("tool", filler(10), call_id="1")]
    first = ask(name, history, max_output_tokens=16)
    assert first.message.text == "".join(ask.pieces) != "" and first.usage.input_tokens > 120
    second = ask(name, [*history, first.message, HELLO], max_output_tokens=16)
    assert second.usage.input_tokens > first.usage.input_tokens


def shown(context, *capabilities, **more):
    info = {"general.architecture": "qwen3", "qwen3.context_length": context}
    return 200, {"model_info": info, "capabilities": ["completion", "tools", *capabilities], **more}


def streamed(*messages, reason="stop", counts=(1000, 5)):
    end = {"done": True, "done_reason": reason, "prompt_eval_count": counts[0], "eval_count": counts[1]}
    events = [*({"message": message, "done": False} for message in messages), end]
    return 200, "".join(f"{json.dumps(event)}\n" for event in events).encode()


NONE_LOADED = 200, {"models": []}
TOO_LONG = 400, {"error": "the input length exceeds the context length"}
HI = streamed({"content": "Hi"})


@pytest.fixture
def canned(env, hosts):
    env(OLLAMA_API_BASE=hosts.url)
    return hosts.canned.extend


def contexts(hosts):
    return [request.body["options"]["num_ctx"] for request in hosts.requests if request.path == "/api/chat"]


def test_the_context_grows_in_steps_up_to_the_models_own(ask, canned, hosts):
    canned([shown(40_960), NONE_LOADED, HI, HI, HI, TOO_LONG, HI, TOO_LONG, TOO_LONG])
    with ask.thread():
        for size in (10, 20_000, 10, 10):
            ask("ollama/qwen3", [Message("user", "x" * size)])
        with pytest.raises(ContextFull) as caught:
            ask("ollama/qwen3")
    assert contexts(hosts) == [8192, 16_384, 16_384, 16_384, 32_768, 32_768, 40_960]
    assert caught.value.context_tokens == 40_960
    assert all(r.body["truncate"] is r.body["shift"] is False for r in hosts.requests[1:])


def test_a_loaded_context_is_kept_and_model_info_bounds_it(ask, canned, ciri, hosts):
    loaded = 200, {"models": [{"name": "qwen3:latest", "context_length": 20_000}]}
    canned([shown(40_960), loaded, HI] * 2)
    ask("ollama/qwen3")
    ciri.settings(model_info={"ollama/qwen3": {"context_tokens": 6000}})
    ask("ollama/qwen3")
    assert contexts(hosts) == [20_000, 6000]


def test_a_reply_that_fills_the_context_gets_a_larger_one_or_a_compaction(ask, canned, hosts):
    full = [streamed({"content": "The"}, reason="length", counts=(size - 3000, 3000)) for size in (8192, 16_384)]
    canned([shown(16_384), NONE_LOADED, *full, streamed({"content": "The"}, reason="length")])
    with ask.thread():
        with pytest.raises(ModelError, match="filled the context") as caught:
            ask("ollama/qwen3")
        with pytest.raises(ContextFull):
            ask("ollama/qwen3")
        assert ask("ollama/qwen3", max_output_tokens=5).message.cut
    assert caught.value.transient and contexts(hosts) == [8192, 16_384, 16_384]
    assert hosts.requests[-1].body["options"]["num_predict"] == 5


def test_thoughts_calls_and_images_in_ollamas_words(ask, canned, hosts):
    look = {"function": {"name": "look", "arguments": {"at": "a"}}}
    reply = streamed({"thinking": "Hmm"}, {"tool_calls": [look]}, {"tool_calls": [look]})
    canned([shown(8192, "thinking", "vision"), NONE_LOADED, reply, HI])
    tool = Tool("look", "Looks.", {"type": "object", "properties": {"at": True}}, None, ())
    with ask.thread():
        said = ask("ollama/qwen3", tools=(tool,), effort="max").message
        assert [call.arguments for call in said.calls] == ['{"at": "a"}'] * 2 and not said.text
        said = Message("assistant", calls=(ToolCall("1", "look", '{"at": "a"}'),), extra=said.extra)
        ask("ollama/qwen3", [HELLO, said, Message("tool", "a", (Image("image/png", "ZG90"),), call_id="1")])
    first, second = (request.body for request in hosts.requests[1:])
    assert first["think"] == "high" and first["tools"][0]["function"]["parameters"]["properties"] == {"at": {}}
    _, _, thought, result, picture = second["messages"]
    assert (thought["thinking"], thought["tool_calls"]) == ("Hmm", [{"id": "1", **look}])
    assert (result["tool_name"], picture["images"]) == ("look", ["ZG90"])


def test_a_model_gets_no_effort_or_image_that_it_cannot_take(ask, canned, hosts):
    canned([shown(8192), NONE_LOADED, HI])
    ask("ollama/qwen3", [Message("user", "Look", (Image("image/png", "ZG90"),))], effort="high")
    body = hosts.requests[1].body
    assert "think" not in body and "ZG90" not in str(body) and "cannot see images" in str(body)
