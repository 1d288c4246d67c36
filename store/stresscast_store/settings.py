"""What an operator can set. Each field is read from the environment as `STRESSCAST_<FIELD>`."""

import difflib
import os
from dataclasses import dataclass, field, fields
from typing import Annotated, Self, get_type_hints

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.validation import Between, read

MEBIBYTE = 2**20
_PREFIX = "STRESSCAST_"

Amount = Annotated[float, Between(0.001, 1e9)]
Count = Annotated[int, Between(1, 1e9)]


@dataclass(frozen=True)
class Settings:
    """The service's settings. docs/operating.md explains each."""

    database_url: str = field(default="", repr=False)
    redis_url: str = field(default="", repr=False)
    admin_token: str = field(default="", repr=False)

    lease_seconds: Amount = 30
    max_job_losses: Count = 5
    max_job_seconds: Amount = 12 * 3600
    heartbeat_file: str = ""

    api_memory_mib: Annotated[int, Between(1024, 1e9)] = 4096
    stall_seconds: Amount = 30
    disk_path: str = ""

    max_upload_mib: Count = 1024
    max_storage_mib: Count = 50 * 1024
    max_queued_jobs: Count = 1000
    max_running_studies: Count = 1
    max_twins: Count = 20
    max_twin_mib: Count = 512
    max_sealed_models: Count = 10
    requests_per_second: Amount = 200
    changes_per_day: Count = 100_000

    onnx_seconds: Amount = 900
    onnx_memory_mib: Count = 4096

    @classmethod
    def from_environment(cls) -> Self:
        """Read the settings, and refuse a variable that is one of them misspelt."""
        names = {f"STRESSCAST_{item.name.upper()}": item.name for item in fields(cls)}
        # Other variables have the prefix too: the client's, and those that an orchestrator makes up for a service.
        for variable in os.environ.keys() - names.keys():
            if variable.upper().startswith(_PREFIX) and (
                meant := difflib.get_close_matches(variable[len(_PREFIX) :].lower(), names.values(), 1, 0.8)
            ):
                raise InvalidInputError(f"There is no setting {variable}. Did you mean {_PREFIX}{meant[0].upper()}?")
        shapes = get_type_hints(cls, include_extras=True)
        given = {variable: name for variable, name in names.items() if os.environ.get(variable)}
        return cls(**{name: read(shapes[name], os.environ[one], one, text=True) for one, name in given.items()})

    def require(self, *names: str) -> Self:
        """Refuse to go on unless these settings are given."""
        if missing := [f"STRESSCAST_{name.upper()}" for name in names if not getattr(self, name)]:
            raise InvalidInputError(f"Set {' and '.join(missing)}, or use `stresscast serve`, which needs no settings.")
        return self
