import itertools
import random

from ciri_trainer.edits import Edits, outline

HEADINGS = ["## Layout", "## Tasks", "### Steps", "## Terms"]
FORMS = ["- {}", "\n{} is so.", "1. {}", "\n```sh\n## {}\n\nmake\n```", "\n| a | b |\n|---|---|\n| {} | c |"]


def render(sections):
    return "\n\n".join("\n".join([heading, *passages]) for heading, passages in sections.items()) + "\n"


def heading_above(text, passage):
    before = text[: text.index(passage.strip())]
    return [line for line in before.splitlines() if line in (*HEADINGS, "## Mine")][-1]


def test_random_edits_survive_any_run_of_syncs():
    for seed in range(200):
        check_a_run_of_syncs(random.Random(seed))


def check_a_run_of_syncs(chance):
    numbers = itertools.count()

    def passage(author):
        return chance.choice(FORMS).format(f"{author}{next(numbers)}x")

    facts = {heading: [passage("model") for _ in range(4)] for heading in HEADINGS}
    generated, current, removed = "", "", []
    written, deleted = {}, set()
    for _ in range(6):
        # The model drops, reorders and brings back sections and facts, and may repeat what the user wrote.
        reply = {heading: chance.sample(facts[heading], 2) for heading in chance.sample(HEADINGS, 3)}
        for text, heading in written.items():
            if chance.random() < 0.5:
                reply.setdefault(heading, []).append(text)

        edits = Edits(outline(generated), current, removed)
        generated, current, removed = edits.without(render(reply)), edits.applied_to(render(reply)), edits.removed

        for text, heading in written.items():
            assert current.count(text.strip()) == 1
            assert heading_above(current, text) == heading
        offered = set(itertools.chain(*reply.values())) - set(written)
        present = [text for text in itertools.chain(*facts.values()) if text.strip() in current]
        assert set(present) == offered - deleted
        assert Edits(outline(generated), current, removed).applied_to(current) == current

        # The user adds a passage after one that is there or under a heading of their own, and deletes one.
        new = passage("user")
        if present and chance.random() < 0.7:
            neighbour = chance.choice(present).strip()
            current = current.replace(neighbour, f"{neighbour}\n{new}")
        elif "## Mine" not in current:
            current += f"\n## Mine\n{new}\n"
        if new.strip() in current:
            written[new] = heading_above(current, new)
        if present:
            unwanted = chance.choice(present)
            deleted.add(unwanted)
            current = current.replace(f"{unwanted.strip()}\n", "")


def test_a_reworded_step_keeps_its_place_among_new_ones():
    edits = Edits(
        outline("## Release\n1. Test.\n2. Tag.\n3. Push.\n"), "## Release\n1. Test.\n2. Sign a tag.\n3. Push.\n"
    )
    merged = edits.applied_to("## Release\n1. Run pytest.\n2. Tag.\n3. Push to main.\n4. Announce.\n")
    assert merged == "## Release\n1. Run pytest.\n2. Sign a tag.\n3. Push to main.\n4. Announce.\n"


def test_a_deleted_section_stays_deleted_until_the_whole_file_is():
    edits = Edits(outline("# A\n\n## Tone\n- Dry.\n"), "# A\n")
    assert edits.applied_to("# A\n\n## Tone\n- Plain.\n") == "# A\n"
    assert Edits(outline("# A\n"), "", edits.removed).applied_to("## Tone\n- Dry.\n") == "## Tone\n- Dry.\n"
