"""One exception tree. Every message is written for users and is safe to show them."""


class StresscastError(Exception):
    """A failure whose message names its cause, and the task, lead or column at fault if there is one."""

    # Its HTTP status, by which the client raises the same kind of error again.
    status = 422

    def __init__(
        self, message: str, *, task: str | None = None, lead: int | None = None, column: str | None = None
    ) -> None:
        super().__init__(message)
        self.task = task
        self.lead = lead
        self.column = column


class InvalidInputError(StresscastError, ValueError):
    """A file, forecast, suite, plan or option is malformed or ambiguous."""


class TooLargeError(StresscastError):
    """An input lies past a stated limit of size."""

    status = 413


class RateLimitError(StresscastError):
    """An account has passed a stated limit of rate or of queued jobs."""

    status = 429


class NotFoundError(StresscastError):
    """The named thing does not exist, or the caller may not know that it does."""

    status = 404


class ConflictError(StresscastError):
    """The request does not fit the present state, such as a submission to a closed batch."""

    status = 409


class UnauthenticatedError(StresscastError):
    """The token is missing, unknown or revoked."""

    status = 401


class ForbiddenError(StresscastError):
    """The caller is known but may not do this."""

    status = 403


class UnavailableError(StresscastError):
    """An extra, a checkpoint or a service is missing. The message says how to get it."""

    status = 503


class ForecastFailedError(StresscastError):
    """A forecaster ran and gave no usable forecast."""
