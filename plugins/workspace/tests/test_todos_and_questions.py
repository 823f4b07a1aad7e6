def test_the_todo_list_is_checked_and_shown(agent):
    todos = [{"content": "Read", "status": "completed"}, {"content": "Fix", "status": "in_progress"}]
    assert agent("write_todos", mode="read-only", todos=todos) == "[x] Read\n[>] Fix"
    assert "Wrong arguments" in agent("write_todos", todos=[{"content": "Fix", "status": "soon"}])


def test_each_question_gets_its_own_answer(agent, person):
    person.answers = ["blue", None]
    result = agent("follow_up_with_human", user=person, queries=["Colour?", "Size?"])
    assert result == "Q: Colour?\nA: blue\n\nQ: Size?\nA: (no answer)"


def test_with_nobody_to_ask_the_agent_is_told_to_go_on(agent):
    assert "Nobody can be asked" in agent("follow_up_with_human", queries=["Colour?"])
