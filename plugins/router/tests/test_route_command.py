"""`ciri route`, `find_subagents` and handoff, through the real command."""

from ciri_core.testing import call


def test_route_says_who_and_why_without_a_model_or_key(ciri, model):
    ciri.subagent("expenses", description="Files expenses.\nTriggers: expense report")
    run = ciri("route", "file my expense report", env={"CIRI_MODEL": None, "OPENAI_API_KEY": None})
    assert run.stdout.startswith('expenses would get this: the request uses its trigger phrase "expense report".\n')
    assert (run.code, run.stderr, model.requests) == (0, "", [])


def test_each_line_of_input_gets_a_line_of_json_however_it_was_saved(ciri):
    ciri.subagent("expenses", description="Files expenses.\nTriggers: expense report")
    run = ciri("route", "-", "--json", input="\ufeffexpense report\r\n\r\nrun the tests\r\n@subagents:explore - hi")
    assert [line["handoff"] for line in run.events] == ["expenses", None, None, "explore"]
    assert set(run.events[0]["candidates"][0]) == {"name", "score"}


def test_a_clear_match_runs_before_the_main_model_and_loads_no_numpy(ciri, model):
    ciri.subagent("expenses", description="Files expenses.\nTriggers: expense report")
    model.script("Filed.", system="You are expenses.")
    model.script("It is filed.")
    run = ciri("do", "file my expense report", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert run.stdout == "It is filed.\n"
    assert ["You are expenses." in request.system for request in model.requests] == [True, False]
    assert "ciri_router.router" in run.stderr
    assert "numpy" not in run.stderr


def test_private_words_after_look_up_reach_the_main_agent_and_no_researcher(ciri, model):
    request = "Look up when the new hire's probation ends"
    assert ciri("route", "--json", request).json["candidates"][0]["name"] == "web_researcher"
    model.script("In May.")
    assert ciri("do", "--json", request).result["tasks"] == []
    assert "Its searches are public, so not for what the project's or the user's files" in model.requests[0].system


def test_the_shortlist_and_find_subagents_go_by_meaning(crowd, model, model_folder):
    model.script(call("find_subagents", query="a leaking pipe under the sink"), "Done.")
    run = crowd("do", "my puppy keeps coughing")
    assert (run.code, "keywords" in run.stderr) == (0, False)
    assert "this request:\n- vet:" in model.requests[0].first
    assert model.requests[1].last.startswith("- plumbing: Answers questions about plumbing.\n")


def test_the_shortlist_uses_the_model_when_the_built_ins_take_the_count_past_twenty(crowd, model, model_folder):
    for trade in ("baking", "chess", "opera"):
        (crowd.project / f".ciri/subagents/{trade}.json").unlink()
    model.script("Done.")
    crowd("do", "my puppy keeps coughing")
    assert "this request:\n- vet:" in model.requests[0].first
