"""The few ways in which an uploaded model can fail."""

from typing import Literal

from stresscast_domain.errors import ForecastFailedError
from stresscast_domain.wording import excerpt

Failure = Literal["load", "run", "time", "memory", "signature", "values"]

FIXED_MESSAGES: dict[Failure, str] = {
    "load": "The model could not be loaded.",
    "run": "The model failed while running.",
    "time": "The model ran past its limit of time.",
    "memory": "The model ran past its limit of memory.",
    "signature": "The model's inputs or outputs do not fit the tasks.",
    "values": "The model gave NaN, infinity or a value beyond ±1e12.",
}


class ModelFailedError(ForecastFailedError):
    """The message may hold text that the model chose. `fixed_message` never does, so a sealed batch shows that."""

    def __init__(self, failure: Failure, detail: str, *, lead: int | None = None) -> None:
        self.fixed_message = FIXED_MESSAGES[failure]
        super().__init__(f"{self.fixed_message} {excerpt(detail, 600)}".strip(), lead=lead)
