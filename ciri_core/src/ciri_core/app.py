"""Everything that is known before a request: folders, settings, keys and plugins."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .config.folders import Folders, write_atomically
from .config.settings import Mode, Settings, merge, read_env, read_json, read_settings, split_by_trust
from .config.trust import Trust
from .errors import UsageError
from .journal.store import Journal
from .journal.threads import Threads
from .permissions.rules import Rule
from .plugins import Plugins
from .values.models import Effort, Provider
from .values.subagents import Roster

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
# A shorter value is a placeholder, or a word such as "postgres", and hiding it would garble ordinary text.
_SHORTEST_SECRET, _SHORTEST_SECRET_WORD = 8, 12


@dataclass(frozen=True)
class _Loaded:
    settings: Settings
    trust: Trust
    env: Mapping[str, str]
    own_models: set[str]


class App:
    """One run of ciri, in the current folder. `plugins` are loaded beside the installed ones, by name."""

    def __init__(
        self, *, on_warning: Callable[[str], None] | None = None, plugins: Mapping[str, object] | None = None
    ) -> None:
        self.folders = self._own_folders = Folders._find()
        self._on_warning = on_warning or (lambda text: None)
        self._warned: set[str] = set()
        self._flags: dict[str, Any] = {}
        self._allowed: list[Rule] = []
        #: The longest first, in case one holds another.
        self._secrets: list[str] = []
        self.plugins = Plugins(self._disabled_plugins(), plugins or {}, self.warn)

    def warn(self, text: str) -> None:
        """Tells the user, once."""
        if text not in self._warned:
            self._warned.add(text)
            self._on_warning(self.redact(text))

    # Settings

    def configure(
        self,
        *,
        model: str | None = None,
        mode: Mode | None = None,
        allow: Sequence[str] = (),
        effort: Effort | None = None,
    ) -> None:
        """Applies this run's flags, which beat every other source."""
        try:
            self._allowed += map(Rule.parse, allow)
        except ValueError as error:
            raise UsageError(f"--allow: {error}") from None
        self._flags.update(
            {key: value for key, value in (("model", model), ("mode", mode), ("effort", effort)) if value}
        )
        self.reload()

    def reload(self) -> None:
        """Forgets settings, keys and trust, so that they are read again. Each request starts with this."""
        for cached in ("_loaded", "providers"):
            vars(self).pop(cached, None)

    @property
    def settings(self) -> Settings:
        """Flags, the environment, and both harnesses' files, without what the project is not trusted for."""
        return self._loaded.settings

    @property
    def trust(self) -> Trust:
        return self._loaded.trust

    def save_setting(self, key: str, value: Any) -> None:
        """Sets a key, such as `browser.profile`, in the core settings."""
        path = self.folders.core / "settings.json"
        section = data = read_json(path)
        *parents, name = key.split(".")
        for parent in parents:
            section = section.setdefault(parent, {})
        section[name] = value
        write_atomically(path, (json.dumps(data, indent=2, ensure_ascii=False) + "\n").encode())
        self.reload()

    # Keys

    @property
    def env(self) -> Mapping[str, str]:
        """The environment, over the project's `.env` if trusted, over the core's. `os.environ` never has those."""
        return self._loaded.env

    def command_env(self) -> dict[str, str]:
        """The environment for a child process: ciri's own, without any provider's key."""
        keys = self._key_variables()
        return {name: value for name, value in os.environ.items() if name not in keys}

    def save_key(self, variable: str, value: str) -> None:
        """Keeps a key in the core `.env`, which only the user can read."""
        from dotenv import set_key

        path = self.folders.core / ".env"
        write_atomically(path, path.read_bytes() if path.exists() else b"", 0o600)
        set_key(path, variable, value, encoding="utf-8-sig" if path.read_bytes()[:1] == b"\xef" else "utf-8")
        self.reload()

    def add_secret(self, value: str) -> None:
        """Keeps this value from models, the journal and warnings, also as a URL or JSON spells it."""
        if len(value) >= (_SHORTEST_SECRET_WORD if value.isalpha() else _SHORTEST_SECRET):
            spellings = {value, quote(value, safe=""), json.dumps(value)[1:-1]}
            self._secrets = sorted(spellings.union(self._secrets), key=len, reverse=True)

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text

    # What plugins offer

    @cached_property
    def providers(self) -> Mapping[str, Provider]:
        providers: dict[str, Provider] = {}
        env = self.env  # Wrong settings are the user's error, so they must not surface inside a plugin's hook.
        for provider in self.plugins.collect("ciri_providers", app=self):
            providers.setdefault(provider.name, provider)
            for variable in provider.key_variables:
                self.add_secret(env.get(variable, ""))
        return providers

    @property
    def model_name(self) -> str | None:
        """The model that is set, or else the default of the first provider that has a key."""
        keyed = (p for p in self.providers.values() if any(self.env.get(name) for name in p.key_variables))
        return self.settings.model or next((p.default_model for p in keyed if p.default_model), None)

    @property
    def own_models(self) -> set[str]:
        """The models that the user named, by flag, variable or core setting, as against those a project did."""
        return self._loaded.own_models

    def roster(self) -> Roster:
        """The subagents, read afresh."""
        return Roster(self.plugins.collect("ciri_subagents", app=self))

    @cached_property
    def threads(self) -> Threads:
        """This project's conversations."""
        return Threads(Journal(self.folders.core / "journal.db"), self.folders)

    def _key_variables(self) -> set[str]:
        return {name for provider in self.providers.values() for name in provider.key_variables}

    def _disabled_plugins(self) -> list[str]:
        try:
            core, _ = read_settings(self.folders.core / "settings.json")
        except UsageError:
            return []  # `--help` still works; any command that needs the settings reports this.
        return list(core.get("plugins", {}).get("disabled", ()))

    def _read_settings(self, harness: Path) -> dict[str, Any]:
        values, unknown = read_settings(harness / "settings.json")
        for key in unknown:
            self.warn(f"{harness / 'settings.json'}: unknown setting {key!r}")
        return values

    @cached_property
    def _loaded(self) -> _Loaded:
        folders = self.folders
        core, project = self._read_settings(folders.core), self._read_settings(folders.project)
        if folders.core != folders.project and project.pop("plugins", {}).get("disabled"):
            self.warn(f"{folders.project / 'settings.json'}: only core settings can disable a plugin")
        safe, loose = split_by_trust(project, Settings.model_validate(core))
        trust = Trust(folders, loose)

        dotenv = read_env(folders.core / ".env")
        if trust.covers(".env"):
            dotenv |= read_env(folders.project / ".env")
        for name, value in dotenv.items():
            if _SECRET_NAME.search(name):
                self.add_secret(value)
        env = {**dotenv, **{name: value for name, value in os.environ.items() if value}}

        values = merge(core, project if trust.covers("settings.json") else safe)
        if "CIRI_MODEL" in env:
            values["model"] = env["CIRI_MODEL"]
        named = (self._flags.get("model"), env.get("CIRI_MODEL"), core.get("model"), *core.get("models", {}).values())
        return _Loaded(Settings.model_validate(values | self._flags), trust, env, set(filter(None, named)))
