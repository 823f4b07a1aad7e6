"""Path rules and private files bind what a toolkit is asked to touch."""

import shutil

import pytest

from ciri_core.testing import call, require


@pytest.fixture
def files(ciri):
    """The filesystem toolkit of the manual, in a project with something to guard."""
    require(shutil.which("npx"), "npx")
    for name in ("notes.txt", "hr/payroll/2026 März.csv", "contracts/acme.txt", "src/app.py", ".ciri/.env"):
        ciri.write(name, f"# inside {name}")
    ciri.write(".env", "DB_PASSWORD=Sonnenblume\n")
    (ciri.project / "shortcut").symlink_to("hr/payroll")
    arguments = ["-y", "--prefer-offline", "@modelcontextprotocol/server-filesystem", "${CIRI_PROJECT_ROOT}"]
    ciri.settings(toolkits={"files": {"command": "npx", "args": arguments, "startup_timeout_seconds": 200}})
    return ciri.project


def test_the_filesystem_toolkit_cannot_read_what_is_denied_private_or_asks(ciri, chat, files):
    ciri.settings(permissions={"deny": ["read_file(hr/payroll/**)"], "ask": ["read_file(contracts/**)"]})
    salaries = files / "hr/payroll/2026 März.csv"
    spellings = [str(salaries), "hr/payroll/2026 März.csv", "src/../shortcut/2026 März.csv", f'"{salaries}"']
    denied = chat.ask(
        [
            *(call("files__read_text_file", path=path) for path in spellings),
            call("files__read_multiple_files", paths=["notes.txt", str(salaries)]),
            call("files__list_directory", path="hr/payroll"),
            call("files__search_files", path=str(files), pattern="**/*.csv"),
        ]
    )
    assert all("the rule read_file(hr/payroll/**) denies it" in result for result in denied), denied

    guarded = ("contracts/acme.txt", ".env", ".ciri/.env")
    asking = chat.ask([call("files__read_text_file", path=path) for path in guarded])
    assert all("needs approval" in result for result in asking), asking
    chat.app.configure(allow=chat.result.unapproved)
    assert chat.ask(call("files__read_text_file", path="contracts/acme.txt")) == ["# inside contracts/acme.txt"]

    listed, searched = chat.ask(
        [call("files__list_directory", path="."), call("files__search_files", path="src", pattern="*.py")]
    )
    assert "[FILE] notes.txt" in listed and "app.py" in searched


def test_ordinary_use_of_a_project_with_private_files_asks_nothing(chat, files):
    results = chat.ask(
        [
            call("files__directory_tree", path="."),
            call("files__search_files", path=str(files), pattern="*.txt"),
            call("files__read_text_file", path="notes.txt"),
        ]
    )
    assert all("notes.txt" in result for result in results) and not chat.result.refused


def test_the_filesystem_toolkit_cannot_change_or_move_what_is_denied(ciri, chat, files):
    ciri.settings(mode="full", permissions={"deny": ["read_file(hr/payroll/**)", "write_file(contracts/**)"]})
    *refused, read, written = chat.ask(
        [
            call("files__write_file", path="contracts/new deal.txt", content="x"),
            call("files__move_file", source="hr", destination="open"),
            call("files__move_file", source="notes.txt", destination="contracts/notes.txt"),
            call("files__read_text_file", path="contracts/acme.txt"),
            call("files__write_file", path="todo.txt", content="ask about hr/payroll/ on Monday"),
        ]
    )
    assert all("denies it" in result for result in refused), refused
    assert (read, written.startswith("Successfully")) == ("# inside contracts/acme.txt", True)
    assert [file.name for file in (files / "contracts").iterdir()] == ["acme.txt"] and not (files / "open").exists()


def test_a_path_is_found_at_any_depth_and_in_any_spelling(ciri, chat, plain):
    key = ciri.write(ciri.home / ".ssh/id key", "")
    ciri.write("deploy/server.pem", "")
    ciri.settings(toolkits={"kit": plain()}, permissions={"deny": ["read_file(*.pem)"]})
    private = chat.ask(
        [
            call("kit__echo", job={"steps": [{"input": "~/.ssh/id key"}]}),
            call("kit__echo", link=key.as_uri()),
            call("kit__echo", copies={str(key): "here"}),
            call("kit__echo", name="../../.env"),
            call("kit__echo", folder="~"),
        ]
    )
    assert all("needs approval" in result for result in private), private
    harmless = [{"text": "renew server.pem"}, {"repo_path": "."}, {"query": "deploy"}, {"sep": "/"}, {"x": "a\0b"}]
    results = chat.ask([call("kit__echo", **arguments) for arguments in [*harmless, {"path": "x" * 300}]])
    assert not [result for result in results if result.startswith("Error")]
    assert "surrogate" in chat.ask(call("kit__echo", path="\ud800"))[0]
