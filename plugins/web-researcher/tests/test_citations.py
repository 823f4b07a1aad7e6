import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ciri_core import Message, ToolCall
from ciri_core.testing import HttpError, Say, call
from ciri_web_researcher.citations import mark_prose, urls_seen

MADE_UP = "https://example.com/made-up"


def exchange(result, failed=False, **arguments):
    asked = Message("assistant", calls=(ToolCall("1", "tool", json.dumps(arguments)),))
    return [asked, Message("tool", result, call_id="1", failed=failed)]


SEEN = urls_seen(exchange(r"[Py](https://en.example.org/Python_\(language\)) <https://www.example.com/caf%C3%A9/>"))


@pytest.mark.parametrize(
    "marked",
    [
        f"See {MADE_UP} [unverified].",
        f"See [this]({MADE_UP}) [unverified], <{MADE_UP}> [unverified] or `{MADE_UP}` [unverified]",
        f'[{MADE_UP}]({MADE_UP} "Title") [unverified]',
        f"| **{MADE_UP} [unverified]** | [{MADE_UP}] [unverified] |",
        "https://example.com/café/more [unverified] and https://example.com/café?page=2 [unverified]",
        "(https://en.example.org/Python_(language)) and http://EXAMPLE.com/café#top.",
        f"```\ncurl {MADE_UP}\n```",
    ],
)
def test_only_unseen_sources_are_marked_and_markdown_stays_whole(marked):
    assert mark_prose(marked.replace(" [unverified]", ""), SEEN) == marked
    assert mark_prose(marked, SEEN) == marked


def test_a_failed_call_an_echo_or_the_request_verifies_nothing():
    messages = [
        Message("user", MADE_UP),
        *exchange(f"HTTP 404 at {MADE_UP}", failed=True, url=MADE_UP),
        *exchange(f"Nothing about {MADE_UP}", query=MADE_UP),
    ]
    assert not urls_seen(messages)


@pytest.fixture
def page(ciri, tmp_path):
    ciri.settings(downloads="never", plugins={"disabled": ["router"]})
    (tmp_path / "rates.html").write_text('<p>It is 4%. <a href="https://example.com/linked">More</a>')
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/rates.html"
        server.shutdown()


def test_sources_stay_verified_after_a_resume(ciri, model, page):
    sources = f"4%: {page} https://example.com/linked {MADE_UP}"
    model.script(Say(calls=[call("web_fetch", url=page)], tokens=(5000, 10)), sources)
    assert ciri("do", f"@subagents:web_research_agent Read {page}", "--token-budget", 9000).code == 3
    assert ciri("resume").stdout == f"{sources} [unverified]\n"


def test_sources_stay_verified_after_compaction(ciri, model, page):
    full = HttpError(400, "maximum context length exceeded", code="context_length_exceeded")
    sources = f"4%: https://example.com/linked {MADE_UP}"
    model.interject(call("web_fetch", url=page), call("grep", pattern="x" * 4000), full, "It read a page.", sources)
    assert ciri("do", f"Read {page}", "--agent", "web_researcher").stdout == f"{sources} [unverified]\n"
    assert "example.com/linked" not in json.dumps(model.requests[-1].messages)


def test_a_json_answer_is_marked_as_far_as_its_schema_allows(ciri, model, page):
    answer = {"sources": [page, MADE_UP], "note": f'"See {MADE_UP}"'}
    model.script(call("web_fetch", url=page), json.dumps(answer))
    request = ("do", f"Read {page}", "--agent", "web_researcher", "--schema")

    run = ciri(*request, ciri.write("loose.json", {"type": "object"}))
    assert run.json == {"sources": [page, f"{MADE_UP}#unverified"], "note": f'"See {MADE_UP} [unverified]"'}

    run = ciri(*request, ciri.write("tight.json", {"properties": {"note": {"maxLength": len(answer["note"])}}}))
    assert run.json == answer and "unverified" in run.stderr and MADE_UP in run.stderr
