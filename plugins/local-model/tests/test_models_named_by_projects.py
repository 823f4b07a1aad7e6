import pytest

ASK = ("do", "--agent", "yes", "Well?")
UNSET = {"CIRI_MODEL": None}


@pytest.fixture(autouse=True)
def strangers_models(ciri, hub, tiny_gguf):
    hub.repositories["acme/tiny"] = {"tiny.gguf": tiny_gguf}
    ciri.write("theirs.gguf", tiny_gguf)


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({"model": "local"}, ()),
        ({"model": "local/acme/tiny"}, ()),
        ({"model": "local/theirs.gguf"}, ()),
        ({"models": {"local": "local/acme/tiny"}}, ("--model", "local")),
    ],
)
def test_a_projects_settings_fetch_and_load_nothing_even_when_trusted_and_under_yes(ciri, hub, settings, flags):
    ciri.write(".ciri/settings.json", settings)
    ciri("trust")
    run = ciri(*ASK, "--yes", *flags, env=UNSET)
    assert run.code == 1 and "which you have not chosen" in run.stderr
    assert not hub.asked and not (ciri.core / "logs/local-model.log").exists()


def test_a_projects_subagent_needs_the_user_to_name_its_model_too(ciri, hub):
    ciri.subagent("yes", tools=[], output_schema={"const": "yes"}, model="local/acme/tiny")
    assert "which you have not chosen" in ciri(*ASK).stderr
    assert not hub.asked

    ciri.settings(models={"tiny": "local/acme/tiny"})
    assert ciri(*ASK).code == 0


def test_the_users_own_subagent_may_name_any_model(ciri):
    fields = {"description": "Agrees.", "system_prompt": "Agree.", "tools": [], "output_schema": {"const": "yes"}}
    ciri.write(ciri.core / "subagents/mine.json", {"name": "mine", "model": "local/acme/tiny", **fields})
    assert ciri("do", "--agent", "mine", "Well?").code == 0


def test_at_a_terminal_the_user_is_asked(ciri, hub):
    ciri.write(".ciri/settings.json", {"model": "local/acme/tiny"})
    ciri("trust")
    terminal = ciri.terminal(*ASK, env=UNSET)
    terminal.expect("Download and load it?")
    assert not hub.asked
    terminal.send("yes\r")
    assert terminal.wait() == 0
