"""Which requests are handed off, by phrases and keywords."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ciri_core import App, Subagent
from ciri_router.profile import Profile
from ciri_router.request import LONGEST
from ciri_router.router import Router

REQUESTS = Path(__file__).parents[3] / "benchmarks/routing_requests"


def lines(name):
    return [line for line in (REQUESTS / name).read_text(encoding="utf-8").splitlines() if not line.startswith("#")]


def agent(name, description="Does its job.", **fields):
    return Subagent(name, description, "", **fields)


def route(request, *agents, follow_up=False):
    return Router([Profile.of(each) for each in agents]).route(request, follow_up, None)


WEB = agent("web", triggers=["look up", "research", "check [a website]"], source="built-in")
EXPENSES = agent("expenses", "Processes weekly expense reports and receipts.", triggers=["expense report"])
REVIEWER = agent("reviewer", "Reviews code for bugs.", triggers=["review"])


@pytest.fixture(scope="module")
def built_ins():
    return [each for each in App().roster().subagents if each.source == "built-in"]


def test_each_built_in_is_reached_by_natural_uses_of_its_phrases(built_ins):
    cases = [line.split("\t") for line in lines("phrases.tsv")]
    assert [(name, text) for name, text in cases if route(text, *built_ins).handoff != name] == []


def test_ordinary_requests_stay_with_the_main_agent_whatever_phrases_they_contain(built_ins):
    handed = [t for t in lines("tuning.txt") if route(t.lstrip("+"), *built_ins, follow_up=t[0] == "+").handoff]
    assert handed == []


@pytest.mark.parametrize(
    ("request_", "handoff"),
    [
        ("look up today's ECB rate", "web"),
        ("Thanks. Now look up the population of Peru", "web"),
        ("look up this week's news", "web"),
        ("look up the population of that city", None),
        ("research its history", None),
        ("look up the same for Chile", None),
    ],
)
def test_a_later_request_is_handed_off_only_if_it_stands_alone(request_, handoff):
    assert route(request_, WEB, follow_up=True).handoff == handoff


@pytest.mark.parametrize(
    ("request_", "handoff"),
    [
        ("file my March expense report", "expenses"),
        ("Expense report for the Lisbon trip, please", "expenses"),
        ("process the weekly receipts", "expenses"),
        ("fix the expense report parser", None),
        ("don't file my expense report yet", None),
        ("review src/auth.py", "reviewer"),
        ("the review page is blank", None),
    ],
)
def test_users_phrases_may_be_topics_and_their_subagents_may_work_on_code(request_, handoff):
    assert route(request_, WEB, EXPENSES, REVIEWER).handoff == handoff


def test_a_placeholder_stands_for_a_thing_of_its_kind():
    travel = agent("travel", triggers=["book [a flight]"])
    assert route("book the cheapest flight to Oslo", travel).handoff == "travel"
    assert route("book a table for two", travel).handoff is None


def test_the_longer_phrase_wins_and_a_shared_one_decides_nothing():
    orders = agent("orders", triggers=["look up order"])
    assert route("look up order 1234 from Acme", WEB, orders).handoff == "orders"
    shared = route("look up order 1234", orders, agent("twin", triggers=["look up order"]))
    assert (shared.handoff, shared.reason) == (None, "orders and twin share the trigger phrase")


def test_a_specialist_far_ahead_beats_a_bare_verb():
    tides = agent("tides", "Gives tide times and heights for any harbour.")
    assert route("look up harbour tide times and heights", WEB, tides).handoff == "tides"


def test_a_subagent_that_takes_no_handoff_is_only_ranked():
    found = route(
        "review the bugs in the code", agent("shy", "Reviews code for bugs.", triggers=["review"], handoff=False)
    )
    assert (found.handoff, found.candidates[0][0]) == (None, "shy")


def test_an_unlisted_subagent_is_not_ranked():
    hidden = agent("hidden", "Bakes sourdough bread.", listed=False)
    assert [name for name, _ in route("bake sourdough bread", hidden, WEB).candidates] == ["web"]


def test_examples_count_towards_the_ranking():
    found = route("my tap drips", EXPENSES, agent("handyman", examples=["the kitchen tap is dripping"]))
    assert found.candidates[0][0] == "handyman"


def test_the_end_of_a_huge_request_is_not_read():
    padding = "x " * LONGEST
    assert route(padding + "weekly expense receipts " * 100_000, WEB, EXPENSES) == route(padding, WEB, EXPENSES)
    assert route("look up today's ECB rate " + padding, WEB).handoff is None


PIECES = """look up research check the a this that it so can you to for in online how about review expense report
example.com src/ ` " ' . , : ? - — ( ) * \n [ ] É connect add skill role"""


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES.split(" ")) | st.text(max_size=4), max_size=9).map(" ".join), st.booleans())
def test_any_text_as_request_or_phrase_gives_an_ordered_ranking(built_ins, text, follow_up):
    found = route(text, *built_ins, EXPENSES, REVIEWER, agent("odd", text, triggers=[text]), follow_up=follow_up)
    scores = [score for _, score in found.candidates]
    assert scores == sorted(scores, reverse=True)
    assert 0 < len(scores) <= 10
    assert found.handoff in (None, found.candidates[0][0])
