"""The settings that describe providers and models."""

from pydantic import Field

from ciri_core import Setting, SettingsGroup


class Endpoint(SettingsGroup):
    base_url: str = Field(description="The address that `/chat/completions` is added to.", pattern="^https?://")
    api_key_env: str | None = Field(default=None, description="The variable that holds its key, if it needs one.")


class ModelInfo(SettingsGroup):
    context_tokens: int | None = Field(default=None, gt=0, description="The most that the model reads.")
    max_output_tokens: int | None = Field(default=None, gt=0, description="The most that it writes in one reply.")
    input_usd_per_million: float | None = Field(default=None, ge=0, description="The price of a million tokens read.")
    cached_input_usd_per_million: float | None = Field(default=None, ge=0, description="The same, from its cache.")
    output_usd_per_million: float | None = Field(default=None, ge=0, description="The same, written.")


PROVIDERS = Setting("providers", dict[str, Endpoint], {}, "Chat-completions endpoints, by provider name.")
MODEL_INFO = Setting("model_info", dict[str, ModelInfo], {}, "Facts about models, by whole name.")
