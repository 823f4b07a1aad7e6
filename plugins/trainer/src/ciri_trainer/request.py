"""What a sync was asked for. It is read from the request's text, which the journal keeps for resuming."""

from ciri_core import Context

_DRY_RUN = "--dry-run"


def focus_of(context: Context) -> str:
    return " ".join(word for word in _words(context) if word != _DRY_RUN)


def is_dry_run(context: Context) -> bool:
    return _DRY_RUN in _words(context)


def _words(context: Context) -> list[str]:
    return context.request.removeprefix("/sync").split()
