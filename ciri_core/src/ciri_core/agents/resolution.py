"""From the name of a model to the provider that serves it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..app import App
from ..errors import UsageError
from ..values.models import Model
from ..values.subagents import Subagent

if TYPE_CHECKING:
    from ..thread import Thread


def model_name_for(app: App, chain: Sequence[Subagent]) -> str | None:
    """The model of the first agent that sets one, from a subagent up. None means the main model."""
    for agent in chain:
        name = agent.model
        if not name or name == "inherit":
            continue
        if name in app.settings.models or name == "local" or re.match(r"[\w.-]+[/:]\S", name):
            return name
        app.warn(
            f"The subagent {agent.name} asks for the model {name!r}, which is not in `models`; it uses its parent's."
        )
    return None


def open_model(thread: Thread, name: str | None) -> Model:
    app = thread.app
    if not (name := name or app.model_name):
        keys = [provider.key_variables[0] for provider in app.providers.values() if provider.default_model]
        raise UsageError(
            "No model is set. Use `--model local` for the embedded model, which needs no key, or set a "
            f"provider's key, such as {' or '.join(keys[:3]) or 'OPENAI_API_KEY'}."
        )
    name = re.sub(r"^([\w.-]+):(?!//)", r"\1/", app.settings.models.get(name, name))
    if "://" in name:  # Some libraries would send the key there, and any project can name a model.
        raise UsageError(f"A model's name cannot hold an address: {name}. Put the address in the `providers` setting.")
    prefix = name.partition("/")[0]
    if not (provider := app.providers.get(prefix) or (prefix != "local" and app.providers.get("*"))):
        raise UsageError(f"No plugin provides the model {name}.")
    return provider.model(thread, name)
