"""What the builder has to choose from: this installation's tools, subagents and models."""

import re

from ciri_core import Context, Price, Subagent, one_line
from ciri_harness import list_skills

_MOST_DESCRIBED = 30
_MOST_NAMED = 100
_MODELS_A_PROVIDER = 12
# Snapshots and models for other media crowd out the ones worth choosing.
_SPECIAL = re.compile(r"\d{4}-?\d\d-?\d\d|-\d{4}$|preview|exp\b|audio|realtime|search|image|tts|ft:")


def materials(context: Context) -> str:
    (everything,) = context.thread.grants([Subagent("all", "", "", tools=["all"])])
    skills = [skill.name for skill in list_skills(context.app)[0]]
    others = [agent for agent in context.subagents if agent.source != "built-in"]
    described = [f"- {agent.name}: {one_line(agent.description, 150)}" for agent in others[:_MOST_DESCRIBED]]
    more = [f"- and {len(others) - _MOST_DESCRIBED} more"] if len(others) > _MOST_DESCRIBED else []
    return "\n\n".join(
        [
            f"Tools that a subagent can be given: {', '.join(everything.tools)}",
            f"Skills: {', '.join(skills[:_MOST_NAMED]) or 'none'}",
            "\n".join(["The user's subagents:", *described, *more]) if others else "The user has no subagents yet.",
            _models(context),
        ]
    )


def _models(context: Context) -> str:
    """Among the providers for which the user has a key, those cheaper than the present model, dearest first."""
    app, present = context.app, context.model
    if not present.price:
        return f"The present model, {present.name}, has no known price, so leave `model` out."
    lines: list[str] = []
    for provider in app.providers.values():
        if any(app.env.get(variable) for variable in provider.key_variables):
            cheaper = [
                (name, price)
                for name, price in provider.prices().items()
                if 0 < _typical(price) < _typical(present.price) and not _SPECIAL.search(name)
            ]
            cheaper.sort(key=lambda model: -_typical(model[1]))
            # A long list is sampled across its whole range of prices.
            lines += (_priced(*model) for model in cheaper[:: -(-len(cheaper) // _MODELS_A_PROVIDER) or 1])
    heading = f"US dollars for a million tokens in and out. The present model is {_priced(present.name, present.price)}"
    return "\n".join([heading, "Cheaper ones that the user has a key for:" if lines else "None is cheaper.", *lines])


def _typical(price: Price) -> float:
    """An agent reads far more than it writes."""
    return 10 * price.input + price.output


def _priced(name: str, price: Price) -> str:
    return f"{name}: {price.input * 1e6:.3g}, {price.output * 1e6:.3g}"
