"""Which server, key and price a model's name stands for."""

import asyncio

import pytest

from ciri_core import App, Price, Thread, Usage, UsageError
from ciri_core.testing import RawStream
from ciri_models import ciri_checks
from ciri_models.catalog import _all_models, _entry, described, facts_about, priced, usage_from
from ciri_models.target import target_of


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("anthropic/claude-haiku-4-5", "Set ANTHROPIC_API_KEY"),
        ("openrouter:a/b", "Set OPENROUTER_API_KEY"),
        ("friendliai/m", "Set FRIENDLIAI_API_KEY"),
        ("lab/m", "Set LAB_KEY"),
        ("hosted_vllm/m", "Set HOSTED_VLLM_API_BASE"),
        ("antropic/m", "Did you mean anthropic?"),
        ("gpt-5", "PROVIDER/MODEL"),
        ("openai/", "PROVIDER/MODEL"),
    ],
)
def test_what_is_missing_is_named(ciri, env, model, name, says):
    ciri.settings(providers={"lab": {"base_url": model.url, "api_key_env": "LAB_KEY"}})
    with pytest.raises(UsageError, match=says):
        Thread(App()).model(name)


@pytest.mark.parametrize(
    "variable",
    [{"OPENAI_BASE_URL": "localhost:8000"}, {"OPENAI_API_KEY": "sk-“x”"}, {"CIRI_MODEL_IDLE_SECONDS": "soon"}],
)
def test_a_wrong_variable_is_named(env, variable):
    env(**variable)
    with pytest.raises(UsageError, match=next(iter(variable))):
        Thread(App()).model()


def test_each_provider_gets_only_its_own_key(ask, ciri, env, model):
    ciri.write(ciri.core / ".env", "\ufeffLAB_KEY=lab-secret\r\nGROQ_API_KEY=groq-secret\r\n")
    lab = {"base_url": f"{model.url}/", "api_key_env": "LAB_KEY"}
    ciri.settings(providers={"lab": lab, "anthropic": {"base_url": model.url}})
    env(GROQ_API_BASE=model.url, OLLAMA_API_BASE=model.url.removesuffix("/v1"), ANTHROPIC_API_KEY="anthropic-secret")
    model.script("Hi")
    for name in ("lab/a/b", "groq:c", "ollama/d:8b", "anthropic/e"):
        ask(name)
    assert [(request.model, request.headers.get("authorization")) for request in model.requests] == [
        *(("a/b", "Bearer lab-secret"), ("c", "Bearer groq-secret"), ("d:8b", None), ("e", None))
    ]


def test_commands_inherit_only_the_keys_that_other_programs_use_too(ciri, env, model):
    ciri.settings(providers={"openai": {"base_url": model.url, "api_key_env": "LAB_KEY"}})
    kept = {"OPENAI_API_KEY", "LAB_KEY", "GEMINI_API_KEY", "FRIENDLIAI_API_KEY"}
    inherited = {"GOOGLE_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN", "WEATHER_API_KEY"}
    inherited |= {"WANDB_API_KEY", "HEROKU_API_KEY"}
    env(**dict.fromkeys(kept | inherited, "secret"))
    assert App().command_env().keys() & (kept | inherited) == inherited


def test_a_retired_model_is_not_offered_but_keeps_its_price(env):
    env(ANTHROPIC_API_KEY="secret")
    app, retired = App(), "anthropic/claude-sonnet-4-5"
    assert retired not in app.providers["anthropic"].prices()
    assert Thread(app).model(retired).price


def test_the_default_model_follows_the_keys_in_order(env):
    order = ["anthropic", "openai", "gemini", "openrouter", "deepseek", "xai", "mistral", "groq"]
    env(CIRI_MODEL=None, **{f"{name.upper()}_API_KEY": "secret" for name in order})
    for name in order:
        app = App()
        assert app.model_name in app.providers[name].prices()
        chosen = Thread(app).model()
        assert chosen.price == app.providers[name].prices()[app.model_name] and chosen.context_tokens > 100_000
        env(**{f"{name.upper()}_API_KEY": None})
    assert App().model_name is None


@pytest.mark.parametrize(
    ("name", "own_server", "format"),
    [
        ("openai/gpt-4.1", False, "chat"),
        ("openai/gpt-5.5", False, "responses"),
        ("openai/gpt-6.2-sol", False, "responses"),
        ("openai/gpt-6.2-sol", True, "chat"),
        ("openai/gpt-5.3-codex", True, "responses"),
        ("openai/responses/anything", True, "responses"),
        ("litellm/openai/gpt-5.5", False, "litellm"),
    ],
)
def test_each_model_is_spoken_to_in_a_format_that_takes_its_tools(env, name, own_server, format):
    if not own_server:
        env(OPENAI_BASE_URL=None)
    assert target_of(App(), name).format == format


def test_one_entry_is_read_as_the_whole_table_has_it():
    for name, facts in list(_all_models().items())[::97]:
        assert _entry("model_prices_and_context_window_backup.json", name) == facts


def test_a_price_belongs_to_its_provider():
    assert (
        facts_about("openrouter", "anthropic/claude-sonnet-4.6") == facts_about("anthropic", "claude-sonnet-4-6") != {}
    )
    assert facts_about("lab", "gpt-5.5") == facts_about("ollama", "llama3.1") == {}


RATES = {
    "input_cost_per_token": 10,
    "output_cost_per_token": 100,
    "cache_read_input_token_cost": 1,
    "cache_creation_input_token_cost": 12,
    "input_cost_per_token_above_200k_tokens": 20,
}


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({}, 1000 + 500),
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10}}, 300 + 60 + 120 + 500),
        ({"prompt_cache_hit_tokens": 60, "prompt_tokens_details": None}, 400 + 60 + 500),
        ({"total_tokens": 107}, 1000 + 700),
        ({"prompt_tokens": 200_001}, 200_001 * 20 + 500),
        ({"cost": 0}, 0),
        ({"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 20}}, 21),
    ],
)
def test_cost(usage, cost):
    assert usage_from({"prompt_tokens": 100, "completion_tokens": 5, **usage}, RATES).cost_usd == cost


def test_counts_may_be_strings_and_the_cache_may_be_counted_apart():
    strings = {"prompt_tokens": "100", "completion_tokens": "5.0", "prompt_tokens_details": {"cached_tokens": "60"}}
    assert usage_from({**strings, "total_tokens": "many", "cost": "NaN"}, RATES) == Usage(100, 5, 400 + 60 + 500)
    apart = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 105, "cache_read_input_tokens": 90}
    assert usage_from(apart, RATES) == Usage(100, 5, 100 + 90 + 500)


def test_model_info_describes_a_model_of_ones_own(ask, ciri, model):
    prices = {"input_usd_per_million": 2, "cached_input_usd_per_million": 0.5, "output_usd_per_million": 10}
    info = {"lab/big": {"context_tokens": 32_000, "max_output_tokens": 4000, **prices}}
    ciri.settings(providers={"lab": {"base_url": model.url}}, model_info=info)
    big = Thread(App()).model("lab:big")
    assert (big.context_tokens, big.max_output_tokens, big.price) == (32_000, 4000, Price(2e-6, 1e-5))
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 400},
        "cost": 0,
    }
    model.script(RawStream([{"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage}]))
    run = ciri("do", "Hello", "--model", "lab/big", "--max-cost", "1", "--json")
    assert run.result["usage"]["cost_usd"] == pytest.approx((600 * 2 + 400 * 0.5 + 100 * 10) / 1e6)
    assert model.requests[0].body["max_tokens"] == 4000


def test_a_price_in_model_info_holds_at_every_length_and_the_rest_stays():
    tiers = {"tiered_pricing": [{"range": [100, 10**6], "input_cost_per_token": 30, "output_cost_per_token": 300}]}
    facts = described(RATES | tiers, {"input_usd_per_million": 5e6})
    assert priced(facts, 300_000, 1, recalled=100_000).cost_usd == 200_000 * 5 + 100_000 * 0.5 + 300


def test_doctor_gives_remedies_and_sends_nothing(ciri, env, model):
    def findings():
        return [asyncio.run(check.run(Thread(App()))) for check in ciri_checks()]

    assert [(f.status, f.detail) for f in findings()] == [
        ("ok", "openai/scripted, no known price"),
        ("ok", "set, but not tried: OPENAI_API_KEY"),
    ]
    env(CIRI_MODEL="anthropic/claude-haiku-4-5")
    ciri.subagent("helper", model="gemini/gemini-3.8-flash")
    ciri("trust")
    chosen, keys = findings()
    assert chosen.status == "failed" and "ANTHROPIC_API_KEY" in chosen.remedy
    assert keys.status == "warning" and "GEMINI_API_KEY" in keys.remedy
    assert not model.requests
