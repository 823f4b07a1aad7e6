"""What a user sees of an outage, and of a request that reaches its ceiling."""

from ciri_core.testing import HttpError, Say, call


def test_a_wait_for_the_provider_counts_down(repl, model):
    model.interject(HttpError(429, "slow down", {"Retry-After": "4"}))
    model.script("Here at last.")
    terminal = repl()
    terminal.send("hi\r")
    terminal.expect("Retrying in 3s")
    terminal.expect("Retrying in 2s")
    terminal.expect("Here at last.")
    assert "Retrying in" not in terminal.visible


def test_the_default_ceiling_asks_at_a_terminal_and_exits_3_elsewhere(ciri, model):
    ciri.settings(max_cost_usd=0.5)
    model.script(Say(calls=[call("ls")], tokens=(100_000, 10)), "Went on.")
    assert ciri("do", "--model", "openai/gpt-4o", "hi").code == 3

    terminal = ciri.terminal("do", "--model", "openai/gpt-4o", "hi")
    terminal.expect("has reached its cost limit of $0.5")
    terminal.send("y\r")
    assert (terminal.wait(), "Went on." in terminal.text) == (0, True)


def test_effort_is_chosen_in_the_repl(repl):
    terminal = repl("--effort", "low")
    terminal.send("/effort\r")
    terminal.expect("It is now low")
    terminal.send("4\r")
    terminal.expect("The effort is max.")


def test_the_closing_lines_blame_no_subagent_for_spent_credit(ciri, model):
    ciri.subagent("worker")
    model.script(HttpError(402, "Pay up"), system="You are worker.")
    model.script([call("task", subagent_type="worker", description=job) for job in "abc"])
    run = ciri("do", "hi")
    outcome, advice = run.stderr.splitlines()[-2:]
    assert run.code == 1 and "ciri resume" in advice
    assert outcome.startswith("✗ failed") and "Pay up" in outcome and "subagent" not in outcome
