import json

import pytest


@pytest.fixture
def batch(ciri):
    """Runs a batch over the numbers below `count`, as the column `n`."""

    def run(*flags, count=3, prompt="job-{{n}}.", start=False, **options):
        ciri.write("items.csv", "n\n" + "".join(f"{number}\n" for number in range(count)))
        arguments = ("batch", "run", prompt, "--items", "items.csv", "--out", "out.jsonl", *flags)
        return (ciri.start if start else ciri)(*arguments, **options)

    return run


@pytest.fixture
def rows(ciri):
    """The rows of the results' file, or one field of each."""

    def read(field=None):
        found = [json.loads(line) for line in (ciri.project / "out.jsonl").read_text().splitlines()]
        return [row[field] for row in found] if field else found

    return read


@pytest.fixture
def inbox(ciri):
    return lambda: ciri("inbox", "list", "--json").json
