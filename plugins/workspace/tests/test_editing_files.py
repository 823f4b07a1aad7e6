import os

import pytest

from ciri_core.testing import call


def edit(old, new, **more):
    return call("edit_file", file_path="a.txt", old_string=old, new_string=new, **more)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"one\ntwo\nend", b"1\n\\2\n3\nend"),
        (b"\xef\xbb\xbfone\r\ntwo\r\nend\r\n", b"\xef\xbb\xbf1\r\n\\2\r\n3\r\nend\r\n"),
        (b"caf\xe9\r\none\ntwo\nend\n", b"caf\xe9\r\n1\n\\2\n3\nend\n"),
    ],
)
def test_an_edit_keeps_line_ends_mark_stray_bytes_and_mode(ciri, agent, before, after):
    (file := ciri.write("a.txt", before)).chmod(0o751)
    assert agent.run(edit("one\ntwo", "1\n\\2\n3"), mode="workspace")[0].startswith("Edited a.txt (1 replacement")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (after, 0o751)


def test_writing_makes_folders_and_keeps_an_old_files_style(ciri, agent):
    old = ciri.write("old.txt", b"\xef\xbb\xbfold\r\n")
    agent.run([call("write_file", file_path=n, content="a\nb\n") for n in ("old.txt", "new/a.txt")], mode="workspace")
    assert old.read_bytes() == b"\xef\xbb\xbfa\r\nb\r\n"
    assert (ciri.project / "new/a.txt").read_bytes() == b"a\nb\n"


def test_a_file_that_was_missing_when_read_is_not_overwritten_unseen(ciri, agent):
    def after_another_made_it(request):
        ciri.write("a.txt", "theirs")
        return call("write_file", file_path="a.txt", content="mine")

    assert "Read it again" in agent.run(call("read_file", file_path="a.txt"), after_another_made_it, mode="full")[1]
    assert (ciri.project / "a.txt").read_text() == "theirs"


def test_a_folders_name_is_not_made_into_a_file(ciri, agent):
    assert "names a folder" in agent("write_file", mode="workspace", file_path="new/", content="")
    assert not (ciri.project / "new").exists()


def test_a_key_is_not_replaced_by_the_mark_that_hid_it(ciri, agent):
    file = ciri.write("a.txt", f"KEY={ciri.env['OPENAI_API_KEY']}\nPORT=1\n")
    rewrite = call("write_file", file_path="a.txt", content="KEY=[secret]\nPORT=2\n")
    *refused, _ = agent.run(rewrite, edit("[secret]\nPORT=1", "[secret]\nPORT=2"), edit("=1", "=2"), mode="workspace")
    assert all("hidden from you" in result for result in refused)
    assert file.read_text() == f"KEY={ciri.env['OPENAI_API_KEY']}\nPORT=2\n"


def test_an_edit_that_is_unclear_says_why_and_changes_nothing(ciri, agent):
    file = ciri.write("a.txt", "x = 1\nx = 1\n")
    twice, spaced, absent, empty = agent.run([edit(old, "y") for old in ("x = 1", "x=1", "z", "")], mode="workspace")
    assert "occurs 2 times" in twice and "white space" in spaced and "not in the file" in absent and "empty" in empty
    assert file.read_text() == "x = 1\nx = 1\n"
    agent.run(edit("x", "y", replace_all=True), mode="workspace")
    assert file.read_text() == "y = 1\ny = 1\n"


def test_edits_in_one_reply_all_take_effect(ciri, agent):
    file = ciri.write("a.txt", "a b c")
    agent.run([edit(letter, letter.upper()) for letter in "abc"], mode="workspace")
    assert file.read_text() == "A B C"


def test_of_two_children_that_read_a_file_the_second_to_write_must_read_again(ciri, agent, model):
    file = ciri.write("a.txt", "start")
    ciri.subagent("outer", tools=["read_file", "write_file", "task"])
    ciri.subagent("inner")
    read = call("read_file", file_path="a.txt")
    write = lambda content: call("write_file", file_path="a.txt", content=content)  # noqa: E731
    delegate = call("task", subagent_type="inner", description="Write.")
    model.script(read, write("inner"), "Written.", system="You are inner.")
    model.script(read, delegate, write("outer"), "Done.", system="You are outer.")
    assert "Read it again" in agent.run(mode="workspace", agent="outer")[-1]
    assert file.read_text() == "inner"


def test_the_user_is_shown_a_diff(ciri, agent, person):
    ciri.write("a.txt", "one\r\ntwo\r\n")
    agent.run(edit("two", "2"), user=person)
    assert person.approvals[0].preview == "--- a.txt\n+++ a.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2"


def test_a_refused_edit_tells_nothing_of_the_file(ciri, agent):
    ciri.write("a.txt", "hush")
    right, wrong = agent.run([edit("hush", "x"), edit("guess", "x")])
    assert right == wrong and "Refused" in right
    ciri.settings(permissions={"deny": ["read_file(a.txt)"]})
    right, wrong = agent.run([edit("hush", "x"), edit("guess", "x")], mode="full")
    assert right == wrong and "denies" in right


def test_writes_do_not_leave_the_project_or_hang_on_a_pipe(ciri, agent):
    (ciri.project / "link").symlink_to(ciri.home)
    os.mkfifo(ciri.project / "pipe")
    names = ("../home/x", "link/x", ".git/config", "pipe")
    *outside, pipe = agent.run([call("write_file", file_path=name, content="x") for name in names], mode="workspace")
    assert all("Refused" in result for result in outside) and not (ciri.home / "x").exists()
    assert "not a regular file" in pipe


def test_hard_links_stay_one_file(ciri, agent):
    (other := ciri.project / "b.txt").hardlink_to(file := ciri.write("a.txt", "one"))
    agent.run(call("write_file", file_path="a.txt", content="two"), edit("two", "three"), mode="workspace")
    assert other.samefile(file) and other.read_text() == "three"


def after_a_save(ciri, content, step):
    def save(request):
        ciri.write("saved", content).replace(ciri.project / "a.txt")
        return step

    return save


def test_a_save_of_the_same_bytes_refuses_no_write(ciri, agent):
    file = ciri.write("a.txt", "one")
    write = after_a_save(ciri, "one", call("write_file", file_path="a.txt", content="two"))
    agent.run(call("read_file", file_path="a.txt"), write, after_a_save(ciri, "two", edit("two", "3")), mode="full")
    assert file.read_text() == "3"


def test_anothers_change_elsewhere_allows_an_edit_but_no_whole_write(ciri, agent):
    file = ciri.write("a.txt", "top\nend\n")
    steps = after_a_save(ciri, "top\ntheirs\n", edit("top", "mine")), call("write_file", file_path="a.txt", content="")
    assert "Read it again" in agent.run(call("read_file", file_path="a.txt"), *steps, mode="workspace")[-1]
    assert file.read_text() == "mine\ntheirs\n"


def test_a_kill_in_the_middle_of_a_write_leaves_no_draft(ciri, model):
    ciri.write("a.txt", "one")
    # The draft is given its mode when it is whole, and before it takes the file's place.
    dying = f"""
import os
fchmod = os.fchmod
def die(handle, mode):
    if os.readlink(f"/proc/self/fd/{{handle}}").startswith("{ciri.project}/"):
        os.kill(os.getpid(), 9)
    fchmod(handle, mode)
os.fchmod = die
"""
    model.script(edit("one", "two"), "Done.")
    hooks = ciri.write(ciri.home / "hooks/sitecustomize.py", dying).parent
    assert ciri("do", "Go.", "--yes", env={"PYTHONPATH": str(hooks)}).code == -9
    assert sorted(path.name for path in ciri.project.iterdir()) == [".ciri", "a.txt"]


@pytest.mark.parametrize(
    ("there", "typed", "named"),
    [
        ("it\u2019s", "it's", "U+2019 RIGHT SINGLE QUOTATION MARK) in the file"),
        ('"so"', "\u201cso\u201d", "U+201C LEFT DOUBLE QUOTATION MARK) in old_string"),
        ("5\xa0km", "5 km", "NO-BREAK SPACE"),
        ("1\u20132", "1-2", "EN DASH"),
        ("cafe\u0301", "caf\xe9", "COMBINING ACUTE ACCENT"),
        ("a\u200bb", "ab", "ZERO WIDTH SPACE"),
    ],
)
def test_an_edit_that_misses_by_a_look_alike_is_told_which(ciri, agent, there, typed, named):
    ciri.write("a.txt", f"first\u2026\n\nsay {there}\nlast\u2026\n")
    [result] = agent.run(edit(f"say {typed}", "x"), mode="workspace")
    assert "At line 3" in result and named in result and "ELLIPSIS" not in result
