"""The settings of the web tools."""

from pydantic import Field

from ciri_core import Setting, SettingsGroup


class _Browser(SettingsGroup):
    cdp_url: str | None = Field(default=None, description="The debugging address of a running Chrome or Edge.")
    executable: str | None = Field(default=None, description="The browser to start. By default, one on `PATH`.")
    profile: str | None = Field(default=None, description="The profile folder to start it on.")


class _Web(SettingsGroup):
    search_url: str | None = Field(default=None, description="Replaces DuckDuckGo's HTML endpoint.")


BROWSER = Setting("browser", _Browser, _Browser.model_construct())
WEB = Setting("web", _Web, _Web.model_construct())

#: Read-only work is refused whatever is not harmless. A search changes nothing, so there it is stated as harmless
#: `within` this, and an `ask` rule puts it to the user.
READ_ONLY_SEARCH = "read-only"
