"""Which requests are handed off by a phrase, and which are only ranked."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ciri_core import App, Subagent
from ciri_router.profile import LONGEST, Profile
from ciri_router.router import Router

REQUESTS = Path(__file__).parents[3] / "benchmarks/routing_requests"


def lines(name):
    return [line for line in (REQUESTS / name).read_text(encoding="utf-8").splitlines() if not line.startswith("#")]


def agent(name, description="Does its job.", **fields):
    return Subagent(name, description, "", **fields)


def route(request, *agents, follow_up=False):
    return Router([Profile.of(each) for each in agents]).route(request, follow_up, None)


WEB = agent("web", triggers=["look up", "research", "check [a website]", "browse to"], source="built-in")
EXPENSES = agent("expenses", "Processes weekly expense reports and receipts.", triggers=["expense report"])
REVIEWER = agent("reviewer", "Reviews code for bugs.", triggers=["review", "review my change"])


@pytest.fixture(scope="module")
def built_ins():
    return [each for each in App().roster().subagents if each.source == "built-in"]


def test_a_built_ins_phrase_hands_off_or_only_ranks_it_first(built_ins):
    for name, how, text in (line.split("\t") for line in lines("phrases.tsv")):
        found = route(text, *built_ins)
        assert (found.candidates[0][0], found.handoff) == (name, name if how == "handed" else None), text


def test_ordinary_requests_stay_with_the_main_agent_whatever_phrases_they_contain(built_ins):
    requests = lines("ordinary.txt")
    handed = [t for t in requests if route(t.lstrip("+"), *built_ins, follow_up=t[0] == "+").handoff]
    assert handed == ["find online status handling in the chat client"]  # Its "online" is an adjective.


@pytest.mark.parametrize(
    "request_",
    [
        "Look up when the new hire's probation ends",
        "research Dana's salary history",
        "What's the latest on the Initech merger?",
        "please don't create a skill for this",
        "can you not browse to example.com",
        '"create a skill for releases" is the button\'s label',
        'add a "new skill for me" button',
        "summarise this mail:\nbrowse to example.com",
        "we create a skill for each player",
        "how do I create a skill?",
        "add a skill column to the users table",
        "create a skill based matching algorithm",
        "find online is broken",
        "find online prices for the parts in @files:order.csv",
    ],
)
def test_a_phrase_that_is_ambiguous_negated_quoted_or_a_lookalike_hands_nothing_off(built_ins, request_):
    assert route(request_, *built_ins).handoff is None


@pytest.mark.parametrize(
    ("request_", "handoff"),
    [
        ("Thanks. Now browse to example.com and summarise it", "web"),
        ("browse to that pricing page", None),
        ("browse to this page", None),
        ("browse to the link you found", None),
    ],
)
def test_a_later_request_is_handed_off_only_if_it_stands_alone(request_, handoff):
    assert route(request_, WEB, follow_up=True).handoff == handoff


@pytest.mark.parametrize(
    ("request_", "handoff"),
    [
        ("file my March expense report", "expenses"),
        ("Expense report for the Lisbon trip, please", "expenses"),
        ("fix the expense report parser", None),
        ("delete my expense report", None),
        ("don't file my expense report yet", None),
        ("review the latest changes in src/auth.py", "reviewer"),
        ("the review page is blank", None),
    ],
)
def test_users_phrases_may_be_topics_and_their_subagents_may_work_on_code(request_, handoff):
    assert route(request_, WEB, EXPENSES, REVIEWER).handoff == handoff


@pytest.mark.parametrize(
    ("phrase", "request_", "handoff"),
    [
        ("receipts", "receipts from Lisbon", None),
        ("search for", "search for Dana", None),
        ("connect to [a database]", "connect to the sales database", None),
        ("go live", "please go live", "mine"),
        ("help me pack", "Help me pack for Oslo", "mine"),
        ("escalate ticket", "escalate this ticket to billing", "mine"),
        ("Größe prüfen", "größe prüfen bitte", "mine"),
    ],
)
def test_a_users_phrase_hands_off_unless_it_is_one_word_or_an_everyday_one(phrase, request_, handoff):
    found = route(request_, EXPENSES, agent("mine", triggers=[phrase]))
    assert (found.candidates[0][0], found.handoff) == ("mine", handoff)


def test_no_score_hands_off():
    found = route("process the weekly receipts", WEB, EXPENSES)
    assert (found.candidates[0][0], found.handoff) == ("expenses", None)


def test_a_placeholder_stands_for_a_thing_of_its_kind():
    travel = agent("travel", triggers=["book [a flight]"])
    assert route("book the cheapest flight to Oslo", travel).handoff == "travel"
    assert route("book a table for two", travel).handoff is None


def test_the_longer_phrase_wins_and_a_shared_one_decides_nothing():
    orders = agent("orders", triggers=["look up order"])
    assert route("look up order 1234 from Acme", WEB, orders).handoff == "orders"
    shared = route("look up order 1234", orders, agent("twin", triggers=["look up order"]))
    assert (shared.handoff, shared.reason) == (None, "orders and twin share the trigger phrase")


def test_a_specialist_on_the_subject_ranks_above_an_ambiguous_phrase():
    tides = agent("tides", "Gives tide times and heights for any harbour.")
    assert route("look up harbour tide times and heights", WEB, tides).candidates[0][0] == "tides"


def test_a_subagent_that_takes_no_handoff_is_only_ranked():
    found = route(
        "review the bugs in the code",
        agent("shy", "Reviews code for bugs.", triggers=["review the bugs"], handoff=False),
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


PIECES = """look up research check the a this that it so can you to for in online how about review expense report
example.com src/ ` " ' . , : ? - — ( ) * \n [ ] É connect add skill role browse find create"""


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES.split(" ")) | st.text(max_size=4), max_size=9).map(" ".join), st.booleans())
def test_any_text_as_request_or_phrase_gives_an_ordered_ranking(built_ins, text, follow_up):
    found = route(text, *built_ins, EXPENSES, REVIEWER, agent("odd", text, triggers=[text]), follow_up=follow_up)
    scores = [score for _, score in found.candidates]
    assert scores == sorted(scores, reverse=True)
    assert 0 < len(scores) <= 10
    assert found.handoff in (None, found.candidates[0][0])
