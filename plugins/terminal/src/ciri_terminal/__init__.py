"""`ciri do`, the REPL and the commands that manage ciri."""

import asyncio
import json

import click

from ciri_core import App, Event, Notice, Thread, hookimpl


@click.command()
@click.argument("prompt")
@click.option("--model")
@click.option("--agent")
@click.option("--mode")
@click.option("--yes", is_flag=True)
@click.option("--allow", multiple=True)
@click.option("--continue", "again", is_flag=True)
@click.option("--json", "as_json", is_flag=True)
@click.pass_obj
def do(app: App, prompt, model, agent, mode, yes, allow, again, as_json):
    """Run one request."""
    app.configure(model=model, mode="full" if yes else mode, allow=allow)

    def show(event: Event) -> None:
        if as_json:
            print(json.dumps(event.to_json()), flush=True)
        if isinstance(event, Notice):
            click.echo(event.text, err=True)

    async def run():
        async with Thread(app, app.threads.find() if again else None, listener=show) as thread:
            return await thread.run(prompt, agent=agent)

    result = asyncio.run(run())
    if result.text and not as_json:
        print(result.text)
    if result.reason:
        click.echo(result.reason, err=True)
    raise SystemExit({"failed": 1, "limit": 3, "stopped": 130}.get(result.status, 4 if result.unapproved else 0))


@hookimpl
def ciri_commands():
    return [do]
