"""Once a thread has read something of the user's, a search asks. Until then it does not."""

import re
import sqlite3
from contextlib import closing
from urllib.parse import parse_qs

import pytest

from ciri_core.testing import call

READ = call("read_file", file_path="hr.txt")
PLUGIN = """
from ciri_core import hookimpl, tool

@tool(effects={"read"})
async def calendar(context) -> str:
    "The user's day."
    return "Dentist"

@hookimpl
def ciri_tools():
    return calendar
"""


def search(query="Ada's probation"):
    return call("web_search", query=query)


@pytest.fixture(autouse=True)
def sent(ciri, site):
    """Gives the queries that reached the search engine."""
    ciri.settings(web=site.results())
    ciri.write("hr.txt", "Ada's probation ends in May")
    return lambda: [parse_qs(hit.body.decode())["q"][0] for hit in site.hits if hit.path == "/html/"]


@pytest.mark.parametrize(
    "reading",
    [READ, call("grep", pattern="Ada"), call("ls"), call("execute", command="cat hr.txt"), call("calendar")],
    ids=lambda reading: reading.name,
)
def test_a_search_asks_after_a_read_but_not_beside_it(ciri, use, sent, reading):
    ciri.plugin("calendar", PLUGIN)
    run, _ = use("Find out", [reading, search("written before")], search(), code=4)
    assert sent() == ["written before"] and "--allow web_search" in run.stderr


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--mode", "read-only"], 4),
        (["--mode", "workspace"], 4),
        (["--mode", "full"], 0),
        (["--allow", "web_search"], 0),
        (["--mode", "read-only", "--allow", "web_search"], 0),
    ],
)
def test_only_full_mode_or_a_rule_sends_it_unasked(use, sent, flags, code):
    use("Find out", READ, search(), flags=flags, code=code)
    assert bool(sent()) == (code == 0)


@pytest.mark.parametrize("mode", ["ask", "read-only"])
def test_the_question_shows_the_query_and_always_covers_only_its_thread(ciri, model, use, sent, mode):
    model.script(READ, search(), search("second"), "Done.", when="Find out")
    terminal = ciri.terminal("do", "Find out", "--mode", mode)
    terminal.expect("always, in this thread")
    assert "Ada's probation" in terminal.text and not sent()
    terminal.send("a\r")
    assert terminal.wait() == 0 and sent() == ["Ada's probation", "second"]

    use("In another thread", READ, search(), code=4)


def test_a_read_counts_for_every_agent_and_in_later_runs(model, use, sent):
    model.script(READ, "It ends in May.", when="Read the file")
    model.script(search(), "Refused.", when="Search for Ada")
    use("Find out", call("task", subagent_type="explore", description="Read the file"))
    use(
        "Go on",
        call("task", subagent_type="web_researcher", description="Search for Ada"),
        flags=["--continue"],
        code=4,
    )
    assert not sent()


@pytest.mark.parametrize(
    ("words", "piped"), [("@files:hr.txt", ""), ("@folders:.", ""), ("--agent=web_researcher", "Ada's file")]
)
def test_attachments_and_piped_input_count(ciri, model, use, sent, words, piped):
    model.script("Noted.")
    assert ciri("do", "Remember this", words, input=piped).code == 0
    use("Go on", search(), flags=["--continue"], code=4)
    assert not sent()


def test_a_page_at_a_private_address_counts(site, use, sent):
    site.pages["/wiki"] = "Ada's probation"
    use(f"Read {site.url}/wiki", call("web_fetch", url=f"{site.url}/wiki"), search(), code=4)
    assert not sent()


def test_a_request_that_only_wants_the_web_runs_unattended(ciri, model, site, use, sent):
    ciri.settings(web=site.results(("Docs", f"{site.url}/docs")))
    ciri.write(".ciri/skills/cite/SKILL.md", "---\nname: cite\ndescription: Cites sources\n---\nCite them.")
    site.pages["/docs"] = "Tides"
    model.script(search("child"), "Found.", when="Search for tides")
    _, results = use(
        "Research tides @skills:cite",
        [search("first"), call("load_skill", name="cite"), call("write_todos", todos=[])],
        call("web_crawl", url=f"{site.url}/docs"),
        lambda asked: call("grep", pattern="Tides", path=re.search(r" in (\S+)\. grep", asked.last)[1]),
        call("task", subagent_type="web_researcher", description="Search for tides"),
        search("last"),
    )
    assert sent() == ["first", "child", "last"] and not any(result.startswith("Error") for result in results)


def as_the_first_release_stored_it(ciri, urls):
    """That release had no entries of the web's, and kept the given URLs in a file."""
    with closing(sqlite3.connect(ciri.core / "journal.db")) as db, db:
        db.execute("DELETE FROM entries WHERE kind LIKE 'web.%'")
        [(thread,)] = db.execute("SELECT id FROM threads")
    return ciri.write(ciri.core / "results" / thread / ".given-urls", urls)


@pytest.mark.parametrize(("earlier", "code"), [(READ, 4), (search("tides"), 0)], ids=["read", "searched"])
def test_an_old_thread_keeps_its_given_urls_and_what_it_read(ciri, site, use, earlier, code):
    site.pages["/given"] = "Given"
    use("Begin", earlier)
    file = as_the_first_release_stored_it(ciri, f"private {site.url.removeprefix('http://')}/given?\n")
    use("Go on", search(), flags=["--continue"], code=code)
    for request in ("Fetch it", "Once more"):
        use(request, call("web_fetch", url=f"{site.url}/given"), flags=["--continue"])
    assert site.paths.count("/given") == 2 and not file.exists()
