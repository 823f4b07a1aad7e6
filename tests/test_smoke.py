from ciri_core.testing import call


def test_delegates(ciri, model):
    model.script(call("task", subagent_type="explore", description="Find x"), "Done")
    model.script("x is here", when="Find x")
    run = ciri("do", "hello", env={"CIRI_DEBUG": "1"})
    assert (run.stdout, run.stderr) == ("Done\n", "")
    print(model.requests[-1].last, model.requests[0].body)
