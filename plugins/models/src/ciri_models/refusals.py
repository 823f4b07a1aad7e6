"""Learns from what a server refuses. A request that it can never take would otherwise end the thread for good."""

import re

from ciri_core import ContextFull, ModelError

from .dialect import STRICTEST_IDS, Call, Dialect
from .failures import Complaint

_STALE_REASONING = (
    r"signature|encrypted.content|thinking.{0,60}cannot be modified|must start with a thinking block"
    r"|without its required|item with id.*not found"
)
_BETAS = r"block_binding|display|anthropic.beta|beta flag"
_CALL_IDS = r"tool.?calls?\W*(\d+\W+)?ids?\b|tool_use\W+id|call_id"
_TURNS = r"must alternate|alternate (between|user)|unexpected role|successive user|consecutive (user|role)"
_SYSTEM = r"system role (is )?not supported|developer instruction is not enabled"
_NO_REASONING = r"reasoning_content.{0,60}(must be passed back|is missing)|missing .?reasoning_content"
_IMAGES = r"\bimage|\bvision|multi-?modal|content must be a string"
_EFFORT = r"effort|reasoning|\bthink|output_config"
_CAP = r"max_?\w*tokens|num_predict|\d in the (completion|output)"
# A server that must have a cap, and refuses even this one, has something else against the request.
_SMALLEST_CAP = 1024


def refuses_reasoning(error: ModelError) -> bool:
    """Whether the server no longer takes the reasoning of earlier replies."""
    return isinstance(error, Complaint) and bool(re.search(_STALE_REASONING, error.said, re.IGNORECASE))


def simpler_dialect(call: Call, error: ModelError) -> Dialect | None:
    """One without what this error objects to, if the request had it."""
    dialect, cap = call.dialect, call.cap
    said = error.said if isinstance(error, Complaint) else ""

    def about(pattern: str) -> bool:
        return bool(re.search(pattern, said, re.IGNORECASE))

    if dialect.format == "chat" and call.target.provider == "openai" and about("v1/responses"):
        return dialect._replace(format="responses")
    if dialect.format == "anthropic" and dialect.takes_betas and about(_BETAS):
        return dialect._replace(takes_betas=False)
    if not dialect.takes_turns and about(_TURNS):
        return dialect._replace(takes_turns=True)
    if dialect.takes_system and about(_SYSTEM):
        return dialect._replace(takes_system=False, takes_turns=True)
    if dialect.call_ids != STRICTEST_IDS and about(_CALL_IDS):
        return dialect._replace(call_ids=STRICTEST_IDS)
    if dialect.vision and about(_IMAGES) and any(message.images for message in call.prompt.messages):
        return dialect._replace(vision=False)
    if dialect.asks_for_usage and about("stream_options"):
        return dialect._replace(asks_for_usage=False)
    if not dialect.needs_reasoning and about(_NO_REASONING):
        return dialect._replace(needs_reasoning=True)
    if call.effort and about(_EFFORT):
        return dialect._replace(takes_effort=False)
    if cap and dialect.cap_field == "max_tokens" and about("max_completion_tokens. instead"):
        return dialect._replace(cap_field="max_completion_tokens")
    # Some servers count the cap against the context, and then say that the context is full.
    crowds = isinstance(error, ContextFull) and not call.needs_cap and re.search(_CAP, str(error))
    if cap and (crowds or about(_CAP)) and not (call.needs_cap and cap <= _SMALLEST_CAP):
        return dialect._replace(largest_cap=cap // 2)
    return None
