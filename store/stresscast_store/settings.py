"""What an operator can set. Each field is read from the environment as `STRESSCAST_<FIELD>`."""

import os
from dataclasses import dataclass, field, fields
from typing import Self

import msgspec

from stresscast_domain.errors import InvalidInputError

MEBIBYTE = 2**20


@dataclass(frozen=True)
class Settings:
    database_url: str = field(default="", repr=False)
    redis_url: str = field(default="", repr=False)
    admin_token: str = field(default="", repr=False)

    lease_seconds: float = 30
    max_job_losses: int = 5
    max_job_seconds: float = 12 * 3600
    heartbeat_file: str = ""

    max_upload_mib: int = 1024
    max_storage_mib: int = 50 * 1024
    max_queued_jobs: int = 1000
    max_sealed_models: int = 10
    requests_per_second: float = 200

    onnx_seconds: float = 900
    onnx_memory_mib: int = 4096

    @classmethod
    def from_environment(cls) -> Self:
        given = {item.name: os.environ.get(f"STRESSCAST_{item.name.upper()}") for item in fields(cls)}
        try:
            return msgspec.convert({name: text for name, text in given.items() if text}, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InvalidInputError(f"A STRESSCAST_ setting is malformed: {error}") from None

    def require(self, *names: str) -> Self:
        if missing := [f"STRESSCAST_{name.upper()}" for name in names if not getattr(self, name)]:
            raise InvalidInputError(f"Set {' and '.join(missing)}, or use `stresscast serve`, which needs no settings.")
        return self
