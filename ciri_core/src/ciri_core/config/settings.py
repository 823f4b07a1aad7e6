"""Every setting, documented where it is declared, and how two harnesses' files combine."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from ..errors import UsageError
from ..permissions.rules import Rule
from ..schemas import parse_json
from ..values.models import Effort

Mode = Literal["read-only", "ask", "workspace", "full"]
MODES: tuple[Mode, ...] = get_args(Mode)
MAX_FILE_BYTES = 1_000_000

_RuleText = Annotated[str, AfterValidator(lambda text: str(Rule.parse(text)))]


class _Section(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, strict=True)


class _Endpoint(_Section):
    base_url: str = Field(description="The address that `/chat/completions` is added to.", pattern="^https?://")
    api_key_env: str | None = Field(default=None, description="The variable that holds its key, if it needs one.")


class _ModelInfo(_Section):
    context_tokens: int | None = Field(default=None, gt=0, description="The most that the model reads.")
    max_output_tokens: int | None = Field(default=None, gt=0, description="The most that it writes in one reply.")
    input_usd_per_million: float | None = Field(default=None, ge=0, description="The price of a million tokens read.")
    cached_input_usd_per_million: float | None = Field(default=None, ge=0, description="The same, from its cache.")
    output_usd_per_million: float | None = Field(default=None, ge=0, description="The same, written.")


class _Permissions(_Section):
    allow: list[_RuleText] = Field(default=[], description="Rules for what runs without a question.")
    ask: list[_RuleText] = Field(default=[], description="Rules for what asks, even in `full` mode.")
    deny: list[_RuleText] = Field(default=[], description="Rules for what never runs.")


class _Limits(_Section):
    max_parallel: int = Field(default=8, ge=0, description="Subagents that work at once; the rest queue. 0 lifts it.")
    max_completed: int = Field(default=50, ge=0, description="Finished subagents' answers kept in memory. 0 lifts it.")
    max_depth: int = Field(
        default=3, ge=0, description="The level at which agents cannot delegate. The main agent is 0."
    )
    max_spawned: int = Field(
        default=200, ge=0, description="Subagents started or continued in one request. 0 lifts it."
    )
    max_steps: int = Field(default=100, ge=1, description="Model calls of one subagent. It may set fewer.")


class _Routing(_Section):
    handoff: bool = Field(
        default=True, description="Hand a clear match to its subagent before the main model is called."
    )


class _Browser(_Section):
    cdp_url: str | None = Field(default=None, description="The debugging address of a running Chrome or Edge.")
    executable: str | None = Field(default=None, description="The browser to start. By default, one on `PATH`.")
    profile: str | None = Field(default=None, description="The profile folder to start it on.")


class _Web(_Section):
    search_url: str | None = Field(default=None, description="Replaces DuckDuckGo's HTML endpoint.")


class _Plugins(_Section):
    disabled: list[str] = Field(default=[], description="Plugins not to load. Read from core settings only.")


class Settings(_Section):
    model: str | None = Field(default=None, description="The main agent's model: `provider/model`, or `local`.")
    models: dict[str, str] = Field(default={}, description="Short names for models, such as `haiku`.")
    providers: dict[str, _Endpoint] = Field(default={}, description="Chat-completions endpoints, by provider name.")
    model_info: dict[str, _ModelInfo] = Field(default={}, description="Facts about models, by whole name.")
    effort: Effort | None = Field(default=None, description="How hard models think. By default, the provider decides.")
    max_cost_usd: float = Field(default=20, ge=0, description="What one request may spend. 0 lifts it.")
    retry_seconds: float = Field(default=600, ge=0, description="How long an outage or rate limit is waited out.")
    mode: Mode = Field(default="ask", description="What runs without a question.")
    permissions: _Permissions = _Permissions()
    subagent: _Limits = _Limits()
    routing: _Routing = _Routing()
    downloads: Literal["ask", "allow", "never"] = Field(
        default="ask", description="Whether the router's embedding model and the crawler may be downloaded."
    )
    # Each is checked by the MCP plugin, so that a broken one costs only itself.
    toolkits: dict[str, Any] = Field(default={}, description="MCP servers by name. Also spelt `mcpServers`.")
    browser: _Browser = _Browser()
    web: _Web = _Web()
    plugins: _Plugins = _Plugins()


def read_json(path: Path) -> dict[str, Any]:
    """The object in a JSON file that a user wrote, or an empty one if there is no file."""
    try:
        if not path.is_file():
            return {}
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{path}: is larger than 1 MB")
        content = path.read_bytes()
        data = parse_json(content) if content.strip() else {}
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}: is not JSON: {error.msg}") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: cannot be read: {error}") from None
    if not isinstance(data, dict):
        raise UsageError(f"{path}: must hold a JSON object")
    return data


def read_env(path: Path) -> dict[str, str]:
    """The variables in a `.env` file, if there is one. `${…}` in a value is not expanded."""
    if not path.is_file():
        return {}
    from dotenv.parser import parse_stream

    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = list(parse_stream(file))
    except (OSError, UnicodeError) as error:
        raise UsageError(f"{path}: cannot be read as UTF-8 text: {error}") from None
    if broken := next((line.original for line in lines if line.error), None):
        blank = broken.string.removesuffix(broken.string.lstrip()).count("\n")
        raise UsageError(f"{path}:{broken.line + blank}: is not NAME=value")
    values = {line.key: line.value for line in lines}
    return {name: value for name, value in values.items() if name and value}


def read_settings(path: Path) -> tuple[dict[str, Any], list[str]]:
    """One file's checked values, and its unknown keys."""
    data = read_json(path)
    if "mcpServers" in data:
        data = merge({"toolkits": data.pop("mcpServers")}, data)
    try:
        return data, list(_unknown_keys(Settings.model_validate(data)))
    except ValidationError as error:
        first = error.errors()[0]
        cause = "it must be an object" if first["type"] == "model_type" else first["msg"].removeprefix("Value error, ")
        raise UsageError(f"{path}: {'.'.join(map(str, first['loc']))}: {cause}") from None


def merge(lower: Mapping[str, Any], higher: Mapping[str, Any], nested: bool = False) -> dict[str, Any]:
    """Sections merge key by key and their lists add up. A toolkit or provider is replaced whole."""
    merged = dict(lower)
    for key, value in higher.items():
        below = merged.get(key)
        if isinstance(below, dict) and isinstance(value, dict) and not nested:
            value = merge(below, value, nested=True)
        elif isinstance(below, list) and isinstance(value, list):
            value = below + value
        merged[key] = value
    return merged


def split_by_trust(project: Mapping[str, Any], core: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    """A project's settings as two parts: what only tightens, and what needs the user's trust."""

    def loosens(key: str, value: Any) -> bool:
        if key == "mode":
            return MODES.index(value) > MODES.index(core.mode)
        if key == "max_cost_usd":
            return bool((value or float("inf")) > (core.max_cost_usd or float("inf")))
        if key in _Limits.model_fields:
            unlimited = 0 if key == "max_depth" else float("inf")
            return bool((value or unlimited) > (getattr(core.subagent, key) or unlimited))
        return key in ("toolkits", "providers", "model_info", "browser", "web", "downloads", "allow") and bool(value)

    safe: dict[str, Any] = {}
    loose: dict[str, Any] = {}
    for key, value in project.items():
        if key in ("permissions", "subagent"):
            for name, item in value.items():
                known = name in type(getattr(core, key)).model_fields
                (loose if known and loosens(name, item) else safe).setdefault(key, {})[name] = item
        else:
            (loose if key in Settings.model_fields and loosens(key, value) else safe)[key] = value
    return safe, loose


def _unknown_keys(section: BaseModel, prefix: str = "") -> Iterator[str]:
    yield from (prefix + key for key in section.model_extra or () if key != "$schema")
    for name, value in section:
        inner = {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
        for key, item in inner.items():
            if isinstance(item, BaseModel):
                yield from _unknown_keys(item, f"{prefix}{key}.")
