"""Hosted and self-hosted models."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ciri_core import App, Check, Finding, Model, Provider, Setting, Thread, hookimpl

from .catalog import prices
from .services import SHARED_VARIABLES, services
from .settings import MODEL_INFO, PROVIDERS


@hookimpl
def ciri_settings() -> list[Setting[Any]]:
    return [PROVIDERS, MODEL_INFO]


@hookimpl
def ciri_providers(app: App) -> Iterator[Provider]:
    for service in services(app).values():
        keys = service.keys + service.secrets
        shared = tuple(key for key in keys if key in SHARED_VARIABLES)
        listed = partial(prices, service.name)
        yield Provider(service.name, _open, keys, service.default_model, listed, shared_variables=shared)


@hookimpl
def ciri_checks() -> Iterator[Check]:
    yield Check("model", _check_model)
    yield Check("keys", _check_keys)


def _open(thread: Thread, name: str) -> Model:
    from .opening import open_model

    return open_model(thread, name)


async def _check_model(thread: Thread) -> Finding:
    from .checks import check_model

    return check_model(thread)


async def _check_keys(thread: Thread) -> Finding:
    from .checks import check_keys

    return check_keys(thread)
