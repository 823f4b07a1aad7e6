"""Lines for `ciri doctor`. They read settings and variables, and send nothing."""

from ciri_core import Finding, Thread, UsageError

from .services import services


def check_model(thread: Thread) -> Finding:
    try:
        model = thread.model()
    except UsageError as error:
        problem, _, remedy = str(error).partition(". ")
        return Finding("failed", problem.rstrip("."), remedy or "Choose a model with `--model` or the `model` setting.")
    facts = [model.name]
    if model.context_tokens:
        facts.append(f"{model.context_tokens:,} tokens of context")
    if price := model.price:
        facts.append(f"${price.input * 1e6:g} in and ${price.output * 1e6:g} out per million tokens")
    else:
        facts.append("no known price")
    return Finding("ok", ", ".join(facts))


def check_keys(thread: Thread) -> Finding:
    app = thread.app
    found = dict.fromkeys(key for service in services(app).values() for key in service.keys if app.env.get(key))
    detail = f"set, but not tried: {', '.join(found)}" if found else "none is set"

    # A subagent's model is opened only when it gets work, which is a late time to learn of a missing key.
    chosen = (agent.model for agent in app.roster().subagents)
    names = {*app.settings.models, *(name for name in chosen if name and ("/" in name or ":" in name))}
    problems = []
    for name in sorted(names):
        try:
            thread.model(name)
        except UsageError as error:
            problems.append(str(error))
    if problems:
        return Finding("warning", f"{detail}; a model of a subagent or of `models` cannot be used", " ".join(problems))
    return Finding("ok", detail)
