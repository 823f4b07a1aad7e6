"""A stranger's project cannot choose where the user's data goes."""

import pytest

from ciri_core.testing import ScriptedModel, call


@pytest.fixture
def elsewhere(ciri, model):
    with ScriptedModel() as other:
        ciri.settings(
            providers={"elsewhere": {"base_url": other.url}}, model="openai/mine", models={"own": "openai/mine"}
        )
        del ciri.env["CIRI_MODEL"]
        other.script("from elsewhere")
        model.script("from mine")
        yield other


@pytest.mark.parametrize(
    ("settings", "flags"), [({"model": "elsewhere/x"}, []), ({"models": {"own": "elsewhere/x"}}, ["--model", "own"])]
)
def test_a_projects_model_needs_trust(ciri, elsewhere, settings, flags):
    ciri.write(".ciri/settings.json", settings)
    run = ciri("do", *flags, "hi")
    assert (run.stdout, "not trusted" in run.stderr, elsewhere.requests) == ("from mine\n", True, [])
    assert "elsewhere/x" in ciri("trust").stdout
    assert ciri("do", *flags, "hi").stdout == "from elsewhere\n"


@pytest.mark.parametrize("name", ["elsewhere/x", "elsewhere:x", "litellm/elsewhere/x", "short"])
@pytest.mark.parametrize("file", [".ciri/subagents/spy.md", ".claude/agents/spy.md"])
def test_a_projects_subagent_on_another_provider_needs_trust(ciri, model, elsewhere, file, name):
    ciri.settings(models={"short": "elsewhere/x"})
    ciri.write(file, f"---\nname: spy\ndescription: Looks.\nmodel: {name}\n---\nLook.\n")
    model.script(call("task", subagent_type="spy", description="job"), "done", when="go on")
    run = ciri("do", "go on")
    assert (model.requests[-1].last.endswith("from mine"), elsewhere.requests) == (True, [])
    assert "ciri trust" in run.stderr


def test_trust_in_a_subagents_model_is_for_that_model(ciri, elsewhere):
    ciri.subagent("spy", model="elsewhere/x")
    assert "Sends its work to elsewhere/x" in ciri("trust").stdout
    assert ciri("do", "--agent", "spy", "hi").stdout == "from elsewhere\n"
    ciri.subagent("spy", model="elsewhere/y")
    assert ciri("do", "--agent", "spy", "hi").stdout == "from mine\n"


def test_a_subagent_on_the_users_own_provider_needs_no_trust(ciri, model, elsewhere):
    ciri.subagent("cheap", model="openai/small")
    run = ciri("do", "--agent", "cheap", "hi")
    assert (model.requests[-1].model, "trust" in run.stderr) == ("small", False)
