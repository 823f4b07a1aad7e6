"""What ciri's exit code tells its caller."""

from collections.abc import Collection

from ciri_core import Result, UsageError

COMPLETED, FAILED, WRONG_USAGE, LIMIT, UNAPPROVED, PARTLY_FAILED, INTERRUPTED = 0, 1, 2, 3, 4, 5, 130

_WORST_FIRST = (INTERRUPTED, WRONG_USAGE, FAILED, LIMIT, UNAPPROVED, PARTLY_FAILED)


def of_result(result: Result) -> int:
    if result.status != "completed":
        return {"stopped": INTERRUPTED, "limit": LIMIT, "waiting": UNAPPROVED}.get(result.status, FAILED)
    if result.unapproved:
        return UNAPPROVED
    return PARTLY_FAILED if result.failed else COMPLETED


def of_error(error: BaseException) -> int:
    return WRONG_USAGE if isinstance(error, UsageError) else FAILED


def worst(codes: Collection[int]) -> int:
    return next((code for code in _WORST_FIRST if code in codes), COMPLETED)
