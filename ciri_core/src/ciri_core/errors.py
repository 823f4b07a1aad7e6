"""Errors whose message is written for its reader, who never sees a traceback."""


class CiriError(Exception):
    """Something failed, and the message tells the user what."""


class UsageError(CiriError):
    """The command line or the settings are wrong."""


class ToolError(CiriError):
    """A tool call failed. The model reads the message and goes on."""


class ModelError(CiriError):
    """A model call failed.

    `transient` failures are retried. `wait` is the provider's own `Retry-After`, in seconds. While a
    call is `rate_limited`, every caller of that provider waits.
    """

    def __init__(
        self, message: str, *, transient: bool = False, rate_limited: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(message)
        self.transient = transient or rate_limited
        self.rate_limited = rate_limited
        self.wait = wait


class ContextFull(ModelError):
    """The conversation does not fit the model. It is compacted and sent again."""


class LimitReached(CiriError):
    """An agent has used up its steps, tokens, money or time."""


class BudgetSpent(LimitReached):
    """The whole request is out of tokens or money. `ciri resume` goes on with every agent that this stops."""


def describe(error: BaseException) -> str:
    """The cause in one phrase. Only unexpected errors need their type to make sense."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, CiriError) else f"{type(error).__name__}: {error}"
