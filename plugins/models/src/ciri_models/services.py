"""The providers known by name, and their variables, which are litellm's."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from ciri_core import App

from .catalog import is_provider
from .settings import PROVIDERS

Format = Literal["chat", "anthropic", "responses", "gemini", "ollama", "litellm"]


class Service(NamedTuple):
    name: str
    #: Variables that may hold its key, and its address. The first that is set counts.
    keys: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    #: Its usual address. litellm knows those of the services that it serves.
    url: str = ""
    format: Format = "litellm"
    #: Without a key it still works, being self-hosted or having another way to sign in.
    keyless: bool = False
    default_model: str | None = None
    #: Other variables that hold its secrets.
    secrets: tuple[str, ...] = ()
    #: Further arguments for litellm, each with the variables that may hold it.
    options: Mapping[str, tuple[str, ...]] = {}
    #: It is an endpoint in the user's settings.
    own: bool = False


def conventional(name: str, *other_keys: str) -> Service:
    """A service whose variables are `NAME_API_KEY` and `NAME_API_BASE`."""
    prefix = name.upper().replace("-", "_")
    return Service(name, (f"{prefix}_API_KEY", *other_keys), (f"{prefix}_API_BASE",))


def _hosted(name: str, url: str, default: str | None = None, *other_keys: str) -> Service:
    default_model = default and f"{name}/{default}"
    return conventional(name, *other_keys)._replace(url=url, format="chat", default_model=default_model)


def _self_hosted(name: str, url: str = "") -> Service:
    return conventional(name)._replace(url=url, format="chat", keyless=True)


_AWS_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
#: Keys that other programs read too. Without them, a command could run under another account than in the shell.
SHARED_VARIABLES = (
    *_AWS_SECRETS,
    *("GOOGLE_API_KEY", "HF_TOKEN", "GITHUB_API_KEY", "AZURE_AD_TOKEN"),
    *("CLOUDFLARE_API_KEY", "DATABRICKS_API_KEY", "REPLICATE_API_TOKEN"),
    *("WANDB_API_KEY", "HEROKU_API_KEY", "SNOWFLAKE_API_KEY", "BASETEN_API_KEY", "LAMBDA_API_KEY"),
)
_AWS_OPTIONS = {
    **{name.lower(): (name,) for name in _AWS_SECRETS},
    "aws_region_name": ("AWS_REGION_NAME", "AWS_REGION", "AWS_DEFAULT_REGION"),
    "aws_profile_name": ("AWS_PROFILE_NAME",),
}
_OLLAMA = _self_hosted("ollama", "http://localhost:11434")._replace(format="ollama")
_VLLM = _self_hosted("hosted_vllm")

# With no model set, the first that has both a key and a default model is used.
_KNOWN = (
    _hosted("anthropic", "https://api.anthropic.com", "claude-sonnet-5-5")._replace(
        addresses=("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"), format="anthropic"
    ),
    _hosted("openai", "https://api.openai.com/v1", "gpt-6.2-sol")._replace(
        addresses=("OPENAI_BASE_URL", "OPENAI_API_BASE")
    ),
    _hosted(
        "gemini", "https://generativelanguage.googleapis.com/v1beta", "gemini-3.8-flash", "GOOGLE_API_KEY"
    )._replace(format="gemini"),
    _hosted("openrouter", "https://openrouter.ai/api/v1", "openai/gpt-6.2-sol", "OR_API_KEY"),
    _hosted("deepseek", "https://api.deepseek.com", "deepseek-v4-pro"),
    _hosted("xai", "https://api.x.ai/v1", "grok-4.7"),
    conventional("mistral")._replace(default_model="mistral/mistral-large-latest"),
    _hosted("groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
    _hosted("cerebras", "https://api.cerebras.ai/v1"),
    _hosted("together_ai", "https://api.together.ai/v1", None, "TOGETHERAI_API_KEY", "TOGETHER_API_KEY"),
    _OLLAMA,
    _OLLAMA._replace(name="ollama_chat"),
    _VLLM,
    _VLLM._replace(name="vllm"),
    _self_hosted("lm_studio", "http://localhost:1234/v1"),
    _self_hosted("llamafile", "http://127.0.0.1:8080/v1"),
    _self_hosted("litellm_proxy"),
    conventional("azure", "AZURE_OPENAI_API_KEY")._replace(
        secrets=("AZURE_AD_TOKEN",),
        options={"api_version": ("AZURE_API_VERSION",), "azure_ad_token": ("AZURE_AD_TOKEN",)},
    ),
    Service(
        "bedrock",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        ("AWS_BEDROCK_RUNTIME_ENDPOINT",),
        keyless=True,
        secrets=_AWS_SECRETS,
        options=_AWS_OPTIONS,
    ),
    Service("sagemaker", keyless=True, options=_AWS_OPTIONS),
    Service(
        "vertex_ai",
        addresses=("VERTEXAI_API_BASE",),
        keyless=True,
        secrets=("VERTEXAI_CREDENTIALS",),
        options={
            "vertex_project": ("VERTEXAI_PROJECT",),
            "vertex_location": ("VERTEXAI_LOCATION",),
            "vertex_credentials": ("VERTEXAI_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS"),
        },
    ),
    conventional("cohere", "CO_API_KEY"),
    conventional("cohere", "CO_API_KEY")._replace(name="cohere_chat"),
    conventional("fireworks_ai", "FIREWORKS_API_KEY", "FIREWORKSAI_API_KEY"),
    conventional("huggingface", "HF_TOKEN"),
    conventional("perplexity", "PERPLEXITYAI_API_KEY"),
    conventional("replicate", "REPLICATE_API_TOKEN"),
    conventional("watsonx", "WATSONX_APIKEY"),
    conventional("meta_llama", "LLAMA_API_KEY"),
    conventional("lambda_ai", "LAMBDA_API_KEY"),
    conventional("volcengine", "ARK_API_KEY"),
    *map(conventional, ("azure_ai", "ai21", "baseten", "cloudflare", "codestral", "dashscope", "databricks")),
    *map(conventional, ("deepinfra", "github", "hyperbolic", "minimax", "moonshot", "nebius", "novita", "nscale")),
    *map(conventional, ("nvidia_nim", "ovhcloud", "sambanova", "vercel_ai_gateway", "zai")),
)


def services(app: App) -> dict[str, Service]:
    """By name. An endpoint in the settings beats a known service, whose key it is not given."""
    named = {service.name: service for service in _KNOWN}
    for name, endpoint in app.setting(PROVIDERS).items():
        keys = (endpoint.api_key_env,) if endpoint.api_key_env else ()
        hidden = named[name].keys + named[name].secrets if name in named else ()
        named[name] = Service(
            name, keys, url=endpoint.base_url, format="chat", keyless=not keys, secrets=hidden, own=True
        )
    # litellm serves far more than are listed here, and their keys are as secret.
    listed = {key for service in named.values() for key in service.keys}
    others = [name for name in app.env if name.endswith("_API_KEY") and name not in listed]
    unlisted = [name for name in others if is_provider(name.removesuffix("_API_KEY").lower())]
    return named | {"*": Service("*", secrets=("ANTHROPIC_AUTH_TOKEN", *unlisted))}
