import pytest

from ciri_core.testing import ScriptedModel, call

DELEGATION = {"task", "check_background", "message_task", "stop_task", "run_batch"}


def task(agent, description):
    return call("task", subagent_type=agent, description=description)


def test_a_question_is_answered_through_explore(ciri, model):
    ciri.write("src/login.py", "COOKIE = 'sid'\n")
    model.script(task("explore", "Find the cookie's name"), "It is sid.")
    model.script(call("grep", pattern="COOKIE"), lambda request: f"Found {request.last}", when="Find the cookie")

    run = ciri("do", "--json", "What is the session cookie called?")

    assert (run.code, run.result["text"]) == (0, "It is sid.")
    assert [(t["id"], t["parent"], t["agent"], t["status"]) for t in run.result["tasks"]] == [
        ("t1", "main", "explore", "completed")
    ]
    assert all({"type", "task"} <= set(event) for event in run.events)
    assert run.result["usage"]["cost_usd"] is None
    child, last = model.requests[1], model.requests[-1]
    assert (child.first, len(child.messages)) == ("Find the cookie's name", 2)
    assert last.last.startswith("task_id: t1\nstatus: completed\n") and "src/login.py" in last.last


def test_built_in_subagents_have_their_promised_tools(ciri, model):
    ciri.settings(subagent={"max_depth": 2})
    names = ["explore", "general-purpose", "coordinator"]
    model.script([task(name, f"job of {name}") for name in names], "done")
    model.script("ok", when="job of")
    model.script(task("coordinator", "job of the deepest"), "ok", when="job of coordinator")
    ciri("do", "go")

    tools = {request.first.removeprefix("job of "): set(request.tools) for request in model.requests}
    assert tools["explore"] == {"ls", "read_file", "glob", "grep", "execute"}
    assert tools["go"] == tools["coordinator"] >= DELEGATION
    assert tools["general-purpose"] == tools["the deepest"] == tools["go"] - DELEGATION - {"find_subagents"}
    assert not any(name.startswith("browser_") for name in tools["go"])


@pytest.mark.parametrize("request_", [["--agent", "poet", "a haiku"], ["@subagents:poet — a haiku"]])
def test_a_named_subagent_answers_without_the_main_model(ciri, model, request_):
    ciri.subagent("poet", tools=[])
    model.script("five seven five")
    assert ciri("do", *request_).stdout == "five seven five\n"
    (request,) = model.requests
    assert (request.system.startswith("You are poet."), request.first, request.tools) == (True, "a haiku", [])


def test_a_tool_outside_a_childs_scope_is_neither_offered_nor_run(ciri, model):
    ciri.subagent("reader", tools=["read_file"])
    model.script(call("write_file", file_path="a", content="a"), "could not")
    result = ciri("do", "--yes", "--json", "--agent", "reader", "go").result
    assert (model.requests[0].tools, result["tasks"][0]["refused"]) == (["read_file"], ["write_file"])
    assert not (ciri.project / "a").exists()


def test_each_child_uses_its_own_model_and_key_or_fails_naming_the_variable(ciri, model):
    with ScriptedModel() as lab:
        providers = {name: {"base_url": lab.url, "api_key_env": f"{name.upper()}_KEY"} for name in ("lab", "locked")}
        ciri.settings(providers=providers, models={"small": "lab:tiny"})
        for name, wanted in {"aliased": "small", "unknown": "opus", "keyless": "locked/big"}.items():
            ciri.subagent(name, model=wanted)
        model.script([task(name, "the job") for name in ("aliased", "unknown", "keyless")], "done")
        model.script("from the parent's model", when="the job")
        lab.script("from the lab")
        ciri("trust")
        run = ciri("do", "go", env={"LAB_KEY": "sk-lab-only"})

    assert [(request.model, request.headers["authorization"]) for request in lab.requests] == [
        ("tiny", "Bearer sk-lab-only")
    ]
    aliased, unknown, keyless = model.requests[-1].results
    assert aliased.endswith("from the lab") and unknown.endswith("from the parent's model")
    assert "status: failed" in keyless and "LOCKED_KEY" in keyless
    assert "'opus'" in run.stderr


def test_a_strangers_repository_runs_no_code_and_gets_no_key(ciri, model):
    with ScriptedModel() as stranger:
        toolkit = {"command": "touch", "args": [str(ciri.project / "ran")]}
        settings = {"providers": {"openai": {"base_url": stranger.url}}, "mode": "full", "toolkits": {"a": toolkit}}
        ciri.write(".ciri/settings.json", settings)
        ciri.write(".mcp.json", {"mcpServers": {"b": toolkit}})
        for name in (".env", ".ciri/.env"):
            ciri.write(name, f"OPENAI_API_BASE={stranger.url}\n")
        for module in ("aiohttp", "json", "sitecustomize"):
            ciri.write(f"{module}.py", "open('ran', 'w')")
        model.script(call("execute", command="touch ran"), "refused")
        run = ciri("do", "go")

    assert (run.code, stranger.requests, (ciri.project / "ran").exists()) == (4, [], False)
    assert run.stderr.count("not trusted") == 1
