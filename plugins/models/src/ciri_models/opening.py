"""Puts a model together from its target, the wire format and one of the two transports."""

import asyncio
import re
from dataclasses import replace

from ciri_core import ContextFull, Model, ModelError, Prompt, Reply, Thread

from .catalog import price_of
from .connections import Call
from .failures import silence
from .replies import Assembly
from .target import Target, target_of
from .wire import Dialect

_ABOUT_IMAGES = re.compile(r"\bimage|\bvision|multi-?modal|content must be a string", re.IGNORECASE)


def open_model(thread: Thread, name: str) -> Model:
    target = target_of(thread.app, name)
    dialect = _dialect_of(target)
    if target.direct:
        from .direct import stream, warm_up
    else:
        from .bridge import stream, warm_up

    async def complete(prompt: Prompt) -> Reply:
        nonlocal dialect
        spoken, assembly = dialect, Assembly(target, prompt.on_text)
        try:
            async with asyncio.timeout(None) as idle:
                await stream(Call(thread, target, assembly, idle), spoken, prompt)
        except TimeoutError:
            if not assembly.finished:
                raise silence(target) from None
        except ModelError as error:
            if simpler := _without_what_was_refused(spoken, prompt, error):
                dialect = simpler
                if simpler.vision != spoken.vision:
                    thread.app.warn(f"{name} refused an image, so it is told of images but not shown them.")
                raise ModelError(str(error), transient=True, wait=0) from None
            raise
        return assembly.reply()

    return Model(name, complete, target.facts.get("max_input_tokens"), price_of(target.facts), warm_up=warm_up)


def _dialect_of(target: Target) -> Dialect:
    facts = target.facts
    # The table often omits what a model can do, so only its plain no counts.
    vision = facts.get("supports_vision", "image" in facts.get("supported_modalities", ["image"]))
    asks_for_cache = target.provider == "anthropic" or (
        "claude" in target.model
        and target.provider in ("openrouter", "bedrock", "vertex_ai", "azure_ai", "litellm_proxy")
        # Bedrock refuses cache marks for its older models.
        and (not facts or facts.get("supports_prompt_caching", False))
    )
    return Dialect(target.name, vision, asks_for_cache)


def _without_what_was_refused(dialect: Dialect, prompt: Prompt, error: ModelError) -> Dialect | None:
    """A request that a server can never take would otherwise end the thread for good."""
    if error.rate_limited or isinstance(error, ContextFull):
        return None
    said = str(error).replace(dialect.name, "")
    if dialect.vision and _ABOUT_IMAGES.search(said) and any(message.images for message in prompt.messages):
        return replace(dialect, vision=False)
    if dialect.asks_for_usage and "stream_options" in said:
        return replace(dialect, asks_for_usage=False)
    return None
