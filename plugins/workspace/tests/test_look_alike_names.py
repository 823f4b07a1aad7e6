import os

import pytest

from ciri_core.testing import call


@pytest.mark.parametrize(
    ("real", "typed"),
    [
        ("9.41\u202fAM", "9.41 AM"),
        ("cafe\u0301", "caf\xe9"),
        ("caf\xe9", "cafe\u0301"),
        ("Ada\u2019s", "Ada's"),
        (os.fsdecode(b"caf\xe9"), r"caf\xe9"),
    ],
    ids=ascii,
)
def test_every_tool_finds_a_name_that_looks_the_same(ciri, agent, model, real, typed):
    file, path = ciri.write(f"{real}/{real}.txt", "one"), f"{typed}/{typed}.txt"
    read, *listings, hit, _, _, _ = agent.run(
        call("read_file", file_path=path),
        call("ls", path=typed),
        call("glob", pattern=f"{typed}/{typed}.*"),
        call("grep", pattern="one", path=typed, glob=f"{typed}.txt"),
        call("write_file", file_path=path, content="two"),
        call("edit_file", file_path=path, old_string="two", new_string="three"),
        call("write_file", file_path=f"{typed}/new", content=""),
        mode="workspace",
    )
    assert read == "1\tone" and all(text.endswith(".txt") for text in listings) and hit.endswith(".txt:1:one")
    assert file.read_text() == "three" and set(file.parent.iterdir()) == {file, file.with_name("new")}
    model.script("Seen.", when="See")
    assert ciri("do", f'See @files:"{path}" in @folders:"{typed}"').code == 0
    assert "1\tthree" in model.requests[-1].first


def test_another_letter_case_is_suggested_and_never_written_over(ciri, agent):
    file = ciri.write("Docs/README.md", "one")
    *missed, made = agent.run(
        call("read_file", file_path="docs/readme.md"),
        call("edit_file", file_path="docs/readme.md", old_string="one", new_string="two"),
        call("glob", pattern="readme.*"),
        call("grep", pattern="one", glob="*.MD"),
        call("write_file", file_path="Docs/readme.md", content="two"),
        mode="workspace",
    )
    assert all("Docs/README.md" in text for text in (*missed, made)) and file.read_text() == "one"
    assert "Did you mean Docs?" in agent("glob", pattern="docs/*")


def test_of_two_look_alikes_neither_is_guessed(ciri, agent):
    ciri.write("a\u202fb", "one"), ciri.write("a\xa0b", "two")
    result = agent("read_file", file_path="a b")
    assert r"'a\u202fb'" in result and r"'a\xa0b'" in result


def test_a_rule_holds_for_the_file_that_is_found(ciri, agent):
    ciri.write("pay\u202froll", "hush")
    ciri.settings(permissions={"deny": ["read_file(pay\u202froll)"]})
    same, similar = agent.run([call("read_file", file_path=name) for name in ("pay roll", "PAY roll")], mode="full")
    assert "denies" in same and "Did you mean" not in similar
