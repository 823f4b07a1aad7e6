"""Errors whose message is written for its reader, who never sees a traceback."""


class CiriError(Exception):
    """Something failed, and the message tells the user what."""


class UsageError(CiriError):
    """The command line or the settings are wrong."""


class ToolError(CiriError):
    """A tool call failed. The model reads the message and goes on."""


class Refusal(ToolError):
    """A call was not permitted. `reason` is for people; the message also tells a model what to do."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Refused: {reason}. Do not try to get around this.")
        self.reason = reason


class ModelError(CiriError):
    """A model call failed.

    A `transient` failure is this call's own, such as a garbled reply, and is tried again a few times. An `outage`,
    or being `rate_limited`, is the provider's: all its callers pause, for up to `retry_seconds`. `wait` is the
    provider's own hint, in seconds.
    """

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        outage: bool = False,
        rate_limited: bool = False,
        wait: float | None = None,
    ) -> None:
        super().__init__(message)
        self.transient = transient or outage or rate_limited
        self.outage = outage or rate_limited
        self.rate_limited = rate_limited
        self.wait = wait


class ContextFull(ModelError):
    """The conversation does not fit the model. It is compacted and sent again."""

    def __init__(self, message: str, *, context_tokens: int | None = None) -> None:
        super().__init__(message)
        #: How much the model does take, if the provider has shown it.
        self.context_tokens = context_tokens


class Unavailable(ModelError):
    """No call to this provider can work until the user acts, as when its credit is spent.

    It is no one agent's failure: the request ends, and `ciri resume` goes on with every agent that this stopped.
    """


class LimitReached(CiriError):
    """An agent has used up its steps, tokens, money or time."""


class BudgetSpent(LimitReached):
    """The whole request is out of tokens or money. `ciri resume` goes on with every agent that this stops."""

    def __init__(self, message: str, unit: str) -> None:
        super().__init__(message)
        self.unit = unit


class Waiting(CiriError):
    """An agent's question is left for later. It is suspended, with those that wait for it, until it is resumed."""


def describe(error: BaseException) -> str:
    """The cause in one phrase. Only unexpected errors need their type to make sense."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, CiriError) else f"{type(error).__name__}: {error}"
