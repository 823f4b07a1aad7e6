"""From the name of a model to the provider that serves it."""

import re
from collections.abc import Sequence

from ..errors import UsageError
from ..values.subagents import Subagent
from .app import App
from .extensions import Provider


def model_name_for(app: App, chain: Sequence[Subagent]) -> str | None:
    """The model of the first agent that sets one, from a subagent up. None means the main model."""
    for agent in chain:
        name = agent.model
        if not name or name == "inherit":
            continue
        standalone = name in app.providers and app.providers[name].standalone
        if name in app.settings.models or standalone or re.match(r"[\w.-]+[/:]\S", name):
            return name
        app.warn(
            f"The subagent {agent.name} asks for the model {name!r}, which is not in `models`; it uses its parent's."
        )
    return None


def find_provider(app: App, name: str | None) -> tuple[Provider, str]:
    """With the model's whole name."""
    if not (name := name or app.model_name):
        keys = [provider.key_variables[0] for provider in app.providers.values() if provider.default_model]
        keyless = "".join(
            f"Use `--model {p.name}`, which needs no key. " for p in app.providers.values() if p.standalone
        )
        raise UsageError(f"No model is set. {keyless}For a hosted one, set its key, such as {' or '.join(keys[:3])}.")
    name = re.sub(r"^([\w.-]+):(?!//)", r"\1/", app.settings.models.get(name, name))
    if "://" in name:  # Some libraries would send the key there, and any project can name a model.
        raise UsageError(f"A model's name cannot hold an address: {name}. Put the address in the `providers` setting.")
    if not (provider := app.providers.get(name.partition("/")[0]) or app.providers.get("*")):
        raise UsageError(f"No plugin provides the model {name}.")
    return provider, name
