"""SmolLM2, fetched from Hugging Face and converted. It stays in the user's cache between runs."""

import os
import urllib.request
from pathlib import Path

import platformdirs
import pytest

from ciri_core.testing import require

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# The first test to run waits for a 3.4 GB download and its conversion.
PATIENCE = 1500
pytestmark = pytest.mark.timeout(PATIENCE + 60)


def hub_answers():
    try:
        endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        with urllib.request.urlopen(f"{endpoint}/api/models/{REPOSITORY}", timeout=30):
            return True
    except OSError:
        return False


@pytest.fixture(autouse=True)
def real_model(ciri):
    cache = Path(os.environ.get("CIRI_CACHE") or platformdirs.user_cache_dir("ciri")).expanduser()
    kept = cache / "models" / f"{REPOSITORY.lower().replace('/', '--')}.gguf"
    require(kept.exists() or hub_answers(), f"{REPOSITORY} from Hugging Face")
    ciri.env.update(CIRI_CACHE=str(cache), CIRI_MODEL=f"local/{REPOSITORY}")


def test_a_real_model_hands_a_question_to_explore_and_reports_what_it_found(ciri):
    ciri.write("shop/zebra.py", "class Basket:\n    pass\n")
    ciri.write("shop/orders.py", "class Order:\n    pass\n")
    run = ciri("do", "--json", "Which file defines the class Basket?", timeout=PATIENCE)

    assert run.code == 0, run.result
    assert [(task["agent"], task["status"]) for task in run.result["tasks"]] == [("explore", "completed")]
    assert any(event["type"] == "tool_ended" and event["task"] != "main" for event in run.events)
    assert "zebra.py" in run.result["text"]


def test_a_real_model_keeps_to_a_schema_beside_its_tools(ciri):
    capital = {"enum": ["Rome", "Paris", "Lima"]}
    schema = {"$defs": {"city": capital}, "properties": {"capital": {"$ref": "#/$defs/city"}}, "required": ["capital"]}
    ciri.write("schema.json", {"type": "object", "additionalProperties": False, **schema})
    ciri.subagent("atlas", tools=["read_file"], system_prompt="You know geography.")
    run = ciri("do", "--agent", "atlas", "--schema", "schema.json", "What is the capital of France?", timeout=PATIENCE)
    assert run.json == {"capital": "Paris"}
