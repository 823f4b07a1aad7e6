"""One call of an embedded model, from fetching it to the reply."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from ciri_core import Context, Message, Model, Price, Prompt, Reply, Thread, ToolCall

from . import moves
from .dialogue import SAID, Dialogue, plain_chat, standing_prompt
from .fetching import fetch
from .server import LONGEST_REPLY, Server, ServerGone, serving
from .sources import Source, confirm, locate

CONTEXT_TOKENS = 8192
# A shorter prompt is read too soon for a progress bar to help.
_LONG_READ = 400


def open_model(thread: Thread, name: str) -> Model:
    complete = partial(_complete, locate(thread.app, name))
    return Model(
        name, complete, context_tokens=CONTEXT_TOKENS, price=Price(0, 0), small=True, max_output_tokens=LONGEST_REPLY
    )


async def _complete(source: Source, prompt: Prompt) -> Reply:
    thread = prompt.context.thread
    await thread.own(("consent", source.file), lambda: _confirmed(prompt.context, source))
    await fetch(prompt.context, source)  # Not owned by the thread, so that interrupting the request stops it.
    server = await thread.own(source.file, lambda: serving(thread.app, source, CONTEXT_TOKENS))
    if any(message.images for message in prompt.messages):
        thread.app.warn(f"{source.name} cannot see images, so it goes without them.")
    try:
        return await reply(server, prompt)
    except ServerGone:
        await thread.release(source.file)
        raise


@asynccontextmanager
async def _confirmed(context: Context, source: Source) -> AsyncIterator[None]:
    """Held by the thread, so that its agents ask once between them."""
    await confirm(context, source)
    yield


async def reply(server: Server, prompt: Prompt) -> Reply:
    context, dialogue, cap = prompt.context, Dialogue(prompt), prompt.max_output_tokens

    def on_reading(done: int, total: int) -> None:
        if total > _LONG_READ:
            context.progress("Reading the prompt", done, total)

    if not dialogue.has_tools:
        # The call that summarises a conversation is no part of it, and is not bound by the agent's schema.
        schema = context.schema if prompt.messages[-1] is context.history[-1] else None
        grammar = "" if schema is None else moves.json_grammar(schema)
        said = await server.complete((), plain_chat(prompt), grammar, prompt.on_text, on_reading, cap)
        return Reply(Message("assistant", said.text.strip(), cut=said.cut), said.usage)

    allowed = dialogue.open_moves()
    on_text = _only_answers(prompt.on_text)
    said = await server.complete(standing_prompt(), dialogue.chat(), moves.grammar(allowed), on_text, on_reading, cap)
    for move in allowed:
        if move.verb != moves.ANSWER and said.text.startswith(f"{move.verb}: ") and not said.cut:
            made = move.calls(said.text.removeprefix(f"{move.verb}: "))
            calls = tuple(ToolCall("", tool, json.dumps(arguments)) for tool, arguments in made)
            return Reply(Message("assistant", calls=calls, extra={SAID: said.text}), said.usage)
    return Reply(Message("assistant", said.text.removeprefix(f"{moves.ANSWER}:").strip(), cut=said.cut), said.usage)


def _only_answers(on_text: Callable[[str], None]) -> Callable[[str], None]:
    verb, heard = f"{moves.ANSWER}: ", ""

    def hear(piece: str) -> None:
        nonlocal heard
        passed = max(len(heard), len(verb))
        heard += piece
        if heard.startswith(verb) and heard[passed:]:
            on_text(heard[passed:])

    return hear
