"""The embedded model, which needs no key and no server."""

from ciri_core import Check, Finding, Model, Provider, Thread, hookimpl


@hookimpl
def ciri_providers() -> Provider:
    def model(thread: Thread, name: str) -> Model:
        from .model import open_model

        return open_model(thread, name)

    return Provider("local", model, standalone=True)


@hookimpl
def ciri_checks() -> Check:
    async def run(thread: Thread) -> Finding:
        from .sources import examine

        return examine(thread.app)

    return Check("embedded model", run)
