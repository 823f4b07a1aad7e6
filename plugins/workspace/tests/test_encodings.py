import pytest

from ciri_core.testing import call


def edit(old, new):
    return call("edit_file", file_path="a.txt", old_string=old, new_string=new)


@pytest.mark.parametrize(
    ("text", "codec", "name"),
    [
        ("Müller", "cp1252", "Windows-1252"),
        ("naïve £100 ½", "cp1252", "Windows-1252"),
        ("Größe für Jürgen Müller aus Köln: 5 € “schön”", "cp1252", "Windows-1252"),
        ("Zażółć gęślą jaźń", "cp1250", "Windows-1250"),
        ("Привет, как дела", "cp1251", "Windows-1251"),
        ("こんにちは世界", "cp932", "Shift_JIS"),
        ("Müller 😀", "utf-16-le", "UTF-16LE"),
        ("Müller 😀", "utf-16-be", "UTF-16BE"),
    ],
)
def test_every_tool_reads_a_file_alike_and_a_write_keeps_its_encoding(ciri, agent, person, text, codec, name):
    mark = "\ufeff" * codec.startswith("utf")
    file = ciri.write("a.txt", f"{mark}id\r\n{text}\r\n".encode(codec))
    reads = call("read_file", file_path="a.txt", offset=2), call("grep", pattern=f"^{text}$")
    read, hit, edited = agent.run(*reads, edit(text, f"{text}\nend"), user=person)
    assert read.startswith(f"2\t{text}\n") and hit.startswith(f"a.txt:2:{text}\n")
    assert all(name in result for result in (read, hit, edited))
    assert person.approvals[0].preview.endswith(f" id\n {text}\n+end")
    assert file.read_bytes() == f"{mark}id\r\n{text}\r\nend\r\n".encode(codec)
    assert name in agent("write_file", file_path="a.txt", content=f"{text}\n", mode="workspace")
    assert file.read_bytes() == f"{mark}{text}\r\n".encode(codec)


def test_utf8_is_never_taken_for_another_encoding(ciri, agent):
    texts = [
        "é",
        "Ã¼",
        "# coding: cp1252 é",
        '<meta charset="shift_jis">é',
        "GIF89a é",
        "\1\2é",
        "~{ab~}",
        "日" * 30_000,
    ]
    for number, text in enumerate(texts):
        ciri.write(f"{number}.txt", text.encode())
    results = agent.run([call("read_file", file_path=f"{number}.txt") for number in range(len(texts))])
    assert [result[:100] for result in results] == [f"1\t{text}"[:100] for text in texts]
    assert not any("Read as" in result for result in results)


def test_one_name_far_down_a_coloured_log_is_read_right(ciri, agent):
    ciri.write("a.txt", b"\x1b[1mok\n" * 50_000 + b"\x1b[1mM\xfcller\n")
    assert "Müller" in agent("read_file", file_path="a.txt", offset=50_001)


@pytest.mark.parametrize(
    ("before", "step", "cause"),
    [
        (b"M\xfcller", edit("ller", "→"), "Windows-1252, which has no '→'"),
        (b"M\xfcller", call("write_file", file_path="a.txt", content="M\ufffdller"), "Windows-1252, which has no"),
        (b"M\xfcller \x81", call("write_file", file_path="a.txt", content="\ufffd"), "bytes that are not text"),
        ("\ufeffcut".encode("utf-16-le")[:-1], edit("c", "x"), "would not write back the same"),
    ],
)
def test_a_write_that_would_damage_the_file_is_refused(ciri, agent, before, step, cause):
    file = ciri.write("a.txt", before)
    assert cause in agent.run(step, mode="workspace")[0]
    assert file.read_bytes() == before


def test_an_attached_file_is_read_as_read_file_reads_it(ciri, model):
    ciri.write("a.txt", b"M\xfcller")
    model.script("Done.")
    ciri("do", "See @files:a.txt")
    assert "Müller\n[Read as Windows-1252" in model.requests[0].first
