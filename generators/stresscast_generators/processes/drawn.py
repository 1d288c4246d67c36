"""Processes whose parameters are drawn afresh for each path."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.law import Law
from stresscast_domain.validation import Between, Declaration, Entries, read, refuse_repeats
from stresscast_generators.limits import MAX_RANGES, MAX_TABLES
from stresscast_generators.processes.process import Oracle, Process, Simulation
from stresscast_generators.processes.tabulated import TabulatedLaw
from stresscast_generators.schema import Parameter, Real
from stresscast_generators.streams import Streams, derive


@dataclass(frozen=True)
class Range(Declaration):
    """A parameter such as `scale.sigma` or `memory.0`, uniform from `low` to `high`.

    With `log`, its logarithm is uniform. With `points`, it takes one of so many evenly spaced values.
    """

    parameter: Parameter
    low: Real
    high: Real
    log: bool = False
    points: Annotated[int, Between(2, 10**6)] | None = None

    def __post_init__(self) -> None:
        if self.low >= self.high or (self.log and self.low <= 0):
            wanted = "0 < low < high" if self.log else "low < high"
            raise InvalidInputError(
                f"The range of {self.parameter} needs {wanted}; got {self.low:g} and {self.high:g}."
            )

    def at(self, share: float) -> float:
        """The value for a `share` that is uniform on 0 to 1."""
        if self.points:
            share = min(int(share * self.points), self.points - 1) / (self.points - 1)
        return (
            self.low * math.pow(self.high / self.low, share) if self.log else self.low * (1 - share) + self.high * share
        )


@dataclass(frozen=True)
class Drawn(Process):
    """Each path has a `process` of its own, with parameters from the `ranges`. The oracle knows them."""

    kind = "drawn"
    process: Process
    ranges: Annotated[tuple[Range, ...], Entries(1, MAX_RANGES)]

    def __post_init__(self) -> None:
        refuse_repeats((one.parameter for one in self.ranges), "range")
        tabulated = {key for end in self._ends for key in end.tabulated_keys}
        shaping = [one for one in self.ranges if one.parameter.partition(".")[0] in tabulated]
        if math.prod(one.points or math.inf for one in shaping) > MAX_TABLES:
            raise InvalidInputError(
                f"Each value of {', '.join(one.parameter for one in shaping)} needs its own table of this process's "
                f"distribution. Give these ranges `points`, for at most {MAX_TABLES} combinations."
            )

    @cached_property
    def _ends(self) -> list[Process]:
        """The process with every range at its low end and at its high end, checked as a file's would be."""
        from stresscast_generators.processes.registry import KINDS  # which lists this class

        ends = ({one.parameter: getattr(one, end) for one in self.ranges} for end in ("low", "high"))
        return [
            read(Process, _with(self.process, end), "At an end of its ranges, process", kinds=KINDS) for end in ends
        ]

    def simulate(self, streams: Streams, length: int) -> Simulation:
        # Each parameter derives from one draw and its own name, so arms with other ranges still share the rest.
        paths = [
            self.for_secret(secret.tobytes()).simulate(own, length)
            for secret, own in zip(streams.uniform(4), streams.apart(), strict=True)
        ]

        def oracle(origin: int, horizon: int) -> Oracle:
            means, variances, laws = zip(*(path.oracle(origin, horizon) for path in paths), strict=True)
            mean, variance = np.empty((2, len(paths), self.channels, horizon))
            for at in range(len(paths)):
                mean[at : at + 1], variance[at : at + 1] = means[at], variances[at]
            return Oracle(mean, variance, None if None in laws else laws[0] if len(set(laws)) == 1 else PathLaws(laws))

        seasons = np.concatenate([np.asarray(path.seasons) for path in paths]) if self.has_seasons else None
        return Simulation(np.concatenate([path.values for path in paths]), oracle, seasons)

    def for_secret(self, secret: bytes) -> Process:
        """The process of the path whose stream gave these bytes."""
        values = {one.parameter: one.at(int.from_bytes(derive(secret, one.parameter)) / 2**256) for one in self.ranges}
        process: Process = _with(self.process, values)
        return process

    @property
    def channels(self) -> int:
        return self.process.channels

    @property
    def finite_fourth_moment(self) -> bool:
        return all(end.finite_fourth_moment for end in self._ends)

    @property
    def has_oracle(self) -> bool:
        return self.process.has_oracle

    @property
    def has_seasons(self) -> bool:
        return self.process.has_seasons

    @property
    def change_points(self) -> tuple[int, ...]:
        return tuple(sorted({step for end in self._ends for step in end.change_points}))


@dataclass(frozen=True, eq=False)
class PathLaws(Law):
    """A law for each path."""

    laws: Sequence[Law]

    def cdf(self, z: Floats) -> Floats:
        return self._each(z, lambda law: law.cdf)

    def shortfall(self, z: Floats) -> Floats:
        return self._each(z, lambda law: law.shortfall)

    def quantile(self, level: Floats) -> Floats:
        return self._each(level, lambda law: law.quantile)

    def _each(self, values: Floats, method: Callable[[Law], Callable[[Floats], Floats]]) -> Floats:
        is_shared = values.ndim < 3 or values.shape[-3] == 1
        values = values + np.zeros((1, 1, 1))
        result = np.empty(np.broadcast_shapes(values.shape, (len(self.laws), 1, 1)))
        for paths, law in self._groups:
            result[..., paths, :, :] = method(law)(values if is_shared else values[..., paths, :, :])
        return result

    @cached_property
    def _groups(self) -> list[tuple[list[int], Law]]:
        """The paths that read one table with their joint law, which is far quicker to read, and each other alone."""
        groups: dict[object, list[int]] = {}
        for at, law in enumerate(self.laws):
            groups.setdefault(law.kin if isinstance(law, TabulatedLaw) else law, []).append(at)
        laws = ([self.laws[at] for at in paths] for paths in groups.values())
        return list(zip(groups.values(), map(_joint, laws), strict=True))


def _joint(laws: list[Any]) -> Law:
    first: Law = laws[0]
    if isinstance(first, TabulatedLaw) and first.variances.shape[-1] == 1:
        return replace(first, variances=np.concatenate([law.variances for law in laws]))
    return first


def _with(part: Any, values: dict[str, float]) -> Any:
    """A copy of a process, a part or a list, with new values at these dotted places. "" is the place itself."""
    if "" in values:
        return round(values[""]) if type(part) is int else values[""]
    inner: dict[str, dict[str, float]] = {}
    for place, value in values.items():
        key, _, rest = place.partition(".")
        inner.setdefault(key, {})[rest] = value
    if is_dataclass(part):
        keys = {field.name: getattr(part, field.name) for field in fields(part)}
    else:
        keys = {str(at): entry for at, entry in enumerate(part if isinstance(part, tuple | list) else ())}
    if unknown := inner.keys() - keys:
        raise InvalidInputError(f"A range names {min(unknown)!r}, which is none of: {', '.join(keys) or 'no keys'}.")
    changed = {key: _with(keys[key], own) for key, own in inner.items()}
    return tuple((keys | changed).values()) if isinstance(part, tuple | list) else replace(part, **changed)
