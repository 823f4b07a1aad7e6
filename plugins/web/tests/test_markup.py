import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from yarl import URL

from ciri_web.markup import take_apart

PAGE = URL("https://example.com/docs/page")
PROSE = f"<p>{'Plenty of words. ' * 30}</p>"


def test_navigation_is_set_apart_and_its_links_are_kept():
    markup = take_apart(
        '<nav><a href="../about">About</a></nav><main><header>Heading</header>Body<aside>Note</aside></main>'
        '<footer>Small print <a href="javascript:go()">x</a></footer>',
        PAGE,
    )
    assert markup.main.plain_text() == "Heading\nBody\nNote"
    assert markup.surroundings.plain_text() == "About <https://example.com/about>\nSmall print x"
    assert markup.links == [URL("https://example.com/about")]


def test_cells_that_span_leave_the_others_under_their_headings():
    table = "<table><tr><th>A<th>B<th>C<tr><td rowspan=2>a<td colspan=2>b<tr><td>x<td>y</table>"
    assert take_apart(table, PAGE).main.plain_text().splitlines() == ["A | B | C", "a | b |", "| x | y"]


@pytest.mark.parametrize(
    ("page", "needed"),
    [
        ('<div id="root"></div><script src="app.js"></script>', True),
        (f"{PROSE}<p>Loading…</p><script>go()</script>", True),
        (f"{PROSE}<noscript>Please enable JavaScript</noscript><script>go()</script>", True),
        ('<meta http-equiv="Refresh" content="0; url=/new">', True),
        (f"{PROSE}<script>track()</script>", False),
        ('<p>Short.</p><script type="application/ld+json">{}</script>', False),
    ],
)
def test_only_pages_that_scripts_fill_in_are_rendered(page, needed):
    assert take_apart(page, PAGE).needs_scripts is needed


TAGS = ["main", "nav", "pre", "table", "tr", "td colspan=3", "a href=//[", "img alt=&#1; src=x", "script", "head", "p"]
PIECES = [*(f"<{tag}>" for tag in TAGS), *(f"</{tag.split()[0]}>" for tag in TAGS), "x|", "&#11;", "\0", "\ud800"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*PIECES, "<html role=main>", "<body role=navigation>", '<?xml encoding="x"?>'])))
def test_broken_html_keeps_its_text(pieces):
    markup = take_apart("<p>kept</p>" + "".join(pieces), PAGE)
    assert "kept" in markup.main.plain_text() + markup.surroundings.plain_text()
