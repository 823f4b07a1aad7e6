"""What the shell is offered for arguments that name things."""

from collections.abc import Callable, Iterable

import click

from ciri_core import App, CiriError


def _completer(names: Callable[[App], Iterable[str]]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        try:
            # A project's files give some of these names, and a shell would act on odd characters.
            return [name for name in names(context.obj) if name.startswith(typed) and name.isprintable()]
        except CiriError:
            return []

    return complete


thread_ids = _completer(lambda app: app.threads.ids())
agent_names = _completer(lambda app: (agent.name for agent in app.roster().subagents))
plugin_names = _completer(lambda app: (plugin.name for plugin in app.plugins.installed))
model_names = _completer(
    lambda app: ["local", *app.settings.models, *(name for each in app.providers.values() for name in each.prices())]
)
