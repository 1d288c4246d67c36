"""Suites and their mechanisms."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from cachetools import cached
from pydantic import BeforeValidator

from stresscast_domain.arrays import Floats
from stresscast_domain.calendar import DEFAULT_START, DEFAULT_STEP, STEP_PATTERN, Calendar, step_seconds, usual_seasons
from stresscast_domain.declarations import MAX_SEEDS, Seed
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Arm, MechanismLayout
from stresscast_domain.validation import Between, Declaration, Entries, Must, matches, read, refuse_repeats
from stresscast_generators import limits
from stresscast_generators.processes.centres import Period
from stresscast_generators.processes.composed import Composed
from stresscast_generators.processes.fitted import Fit
from stresscast_generators.processes.innovations import Donor
from stresscast_generators.processes.process import Process
from stresscast_generators.processes.registry import KINDS
from stresscast_generators.processes.shocks import ClockChange, Gap, Shock
from stresscast_generators.processes.twin import Twin
from stresscast_generators.schema import Name, Positive, Real, Text
from stresscast_generators.suites.definition import FORMATS, OWN_KIND, path_identity, write

Seeds = Annotated[tuple[Seed, ...], Entries(1, MAX_SEEDS)]
Horizons = Annotated[tuple[Annotated[int, Between(1, limits.MAX_HORIZON)], ...], Entries(1, limits.MAX_HORIZONS)]
Origins = Annotated[tuple[Annotated[int, Between(1, limits.MAX_LENGTH)], ...], Entries(1, limits.MAX_ORIGINS)]


def _iso_time(value: object) -> str:
    """A date, a time or its text as ISO 8601 to the second, without its zone."""
    return datetime.fromisoformat(str(value)).replace(tzinfo=None).isoformat(timespec="seconds")


Start = Annotated[str | date, BeforeValidator(_iso_time), Must("a date or time such as 2024-01-31 or 2024-01-31T09:30")]
Step = Annotated[str, matches(STEP_PATTERN, "a time step such as 30s, 15min, 1h, 1d, 1bd, 1w, 3mo or 1y")]
Run = Annotated[tuple[Annotated[int, Between(0, 10**12)], ...], Entries(2, 2)]


@dataclass(frozen=True)
class Mechanism(Declaration):
    """One stress: two processes that differ in one respect.

    Attributes:
        name: Lower-case letters, digits, `_` and `-`.
        base: The process without the stress.
        shift: The process under it.
        description: What the stress is, for reports.
        seeds: The replicates of an open batch.
        horizons: How far ahead it is scored.
        hidden_steps: Shift's context repeats its last visible value over this many final steps. The oracle sees them.
        sweep: The sweep that it belongs to. Sweeps with the same Base and seeds share Base's tasks.
        strength: Its strength in that sweep. Mechanisms whose strengths are equal in size make one point of it.
        shock: What strikes Shift shortly before each origin. Until then, Shift's path is Base's.
    """

    name: Name
    base: Process
    shift: Process
    description: Text = ""
    seeds: Seeds = tuple(range(1101, 1111))
    horizons: Horizons = (1, 24, 96, 192)
    hidden_steps: Annotated[int, Between(0, limits.MAX_CONTEXT)] = 0
    sweep: Name | None = None
    strength: Real | None = None
    shock: Shock | None = None

    def __post_init__(self) -> None:
        if (self.sweep is None) != (self.strength is None):
            raise InvalidInputError("Give both sweep and strength, or neither.")
        if self.shock and self.shock.needs_seasons and not self.shift.has_seasons:
            raise InvalidInputError(f"A shock of kind {self.shock.kind} needs a process with a cycle.")
        refuse_repeats(self.seeds, "seed")
        refuse_repeats(self.horizons, "horizon")
        if self.base.channels != self.shift.channels:
            raise InvalidInputError(
                f"Both arms need the same channels; base has {self.base.channels} and shift {self.shift.channels}."
            )

    @property
    def arms(self) -> dict[Arm, Process]:
        """The two processes, by their arm's name."""
        return {"base": self.base, "shift": self.shift}

    @property
    def has_oracle(self) -> bool:
        """Whether both arms know their true conditional mean."""
        return self.base.has_oracle and self.shift.has_oracle

    @property
    def change_points(self) -> tuple[int, ...]:
        """Steps at which either arm's law changes."""
        return self.base.change_points + self.shift.change_points

    def observed(self, contexts: Floats) -> Floats:
        """Shift's `contexts[path, channel, step]` as a model gets them, with any faults that the oracle ignores.

        The argument is a view of the paths, and must not be changed.
        """
        steps = np.arange(contexts.shape[-1])
        return contexts[..., np.minimum(steps, steps[-1] - self.hidden_steps)] if self.hidden_steps else contexts

    def check_seeds(self, seeds: tuple[int, ...], length: int) -> None:
        """Refuse seeds that would share a block of real noise."""
        for process in self.arms.values():
            if isinstance(process, Composed) and isinstance(process.innovation, Donor):
                process.innovation.blocks(seeds, length)

    def layout(self, replicates: Iterable[int], origins: Iterable[int], base_from: str | None) -> MechanismLayout:
        """The mechanism's shape in a batch with these replicates and origins, and perhaps another's Base."""
        return MechanismLayout(
            name=self.name,
            description=self.description,
            horizons=tuple(sorted(self.horizons)),
            origins=tuple(sorted(origins)),
            replicates=tuple(sorted(replicates)),
            channels=self.base.channels,
            finite_fourth_moment=self.base.finite_fourth_moment and self.shift.finite_fourth_moment,
            has_oracle=self.has_oracle,
            twin_of=len(self.base.fit.series) if isinstance(self.base, Twin) else 0,
            data_unit=self.base.unit if isinstance(self.base, Twin) else 1.0,
            sweep=self.sweep,
            strength=None if self.strength is None else float(self.strength),
            base_from=base_from,
            shock=self.shock.kind if self.shock else None,
            shock_age=self.shock.age if self.shock else None,
            shock_size=getattr(self.shock, "size", None),
        )


@dataclass(frozen=True, repr=False)
class Suite(Declaration):
    """Mechanisms, and the windows that are cut from their paths.

    Attributes:
        name: Lower-case letters, digits, `_` and `-`.
        mechanisms: The stresses.
        description: What the suite is for.
        length: The steps in a path.
        context: The steps that a model sees.
        origins: The first unseen step of each task. By default, those of the path's last two windows.
        scale_band: Reports count the forecasts that lie more than so many oracle standard deviations from its mean.
        open_only: The reason why the suite must not be sealed, if there is one.
        step: The time between two values, such as "15min", "1d" or "1mo".
        start: The time of a path's first value. Without it, every context starts on 1 January 2000.
        seasons: The seasons' lengths in steps, the main one first. By default, the usual one for the step.
        open_steps: The steps of a week that occur, if not all do: `[[9, 17]]` is Monday's hours from 9:00 to 16:00.
    """

    name: Name
    mechanisms: Annotated[tuple[Mechanism, ...], Entries(1, limits.MAX_MECHANISMS)]
    description: Text = ""
    length: Annotated[int, Between(33, limits.MAX_LENGTH)] = 4096
    context: Annotated[int, Between(limits.MIN_CONTEXT, limits.MAX_CONTEXT)] = 512
    origins: Origins | None = None
    scale_band: Positive | None = None
    open_only: Text | None = None
    # The format of the definition. It stays 1 where a suite names none, since it is part of every open task id.
    format: Annotated[int, Between(1, max(FORMATS))] = 1
    step: Step = DEFAULT_STEP
    start: Start | None = None
    seasons: Annotated[tuple[Period, ...], Entries(0, limits.MAX_SEASONS)] | None = None
    open_steps: Annotated[tuple[Run, ...], Entries(0, limits.MAX_OPEN_RUNS)] = ()

    def __post_init__(self) -> None:
        refuse_repeats((mechanism.name for mechanism in self.mechanisms), "mechanism name")
        refuse_repeats(self.open_origins, "origin")
        if len(self.horizons) > limits.MAX_HORIZONS:
            raise InvalidInputError(f"Use at most {limits.MAX_HORIZONS} horizons in all; got {len(self.horizons)}.")
        first, last = self.context, self.length - self.horizons[-1]
        if last < first:
            raise InvalidInputError(
                f"A length of {self.length} cannot hold a context of {first} and a horizon of {self.horizons[-1]}."
            )
        for origin in self.open_origins:
            if not first <= origin <= last:
                raise InvalidInputError(
                    f"An origin needs the context before it and the longest horizon after it, so it must lie "
                    f"between {first} and {last}; got {origin}."
                )
        sweeps: dict[str, str] = {}
        for mechanism in self.mechanisms:
            self._check_fits(mechanism)
            if mechanism.sweep:
                other = sweeps.setdefault(mechanism.sweep, mechanism.name)
                if self._base_owners[other] != self._base_owners[mechanism.name]:
                    raise InvalidInputError(
                        f"The sweep {mechanism.sweep} needs one base and one list of seeds; {other} and "
                        f"{mechanism.name} differ."
                    )
        steps = self.length if self.start else self.context + self.horizons[-1]
        # The first test keeps the second from overflowing.
        if steps * step_seconds(self.step) > 1e12 or self.calendar.times(steps) >= np.datetime64("10000"):
            raise InvalidInputError(f"Steps of {self.step} run past the year 9999. Use a shorter length or step.")

    def _check_fits(self, mechanism: Mechanism) -> None:
        mechanism.check_seeds(mechanism.seeds, self.length)
        if mechanism.hidden_steps >= self.context:
            raise InvalidInputError(
                f"{mechanism.name} hides {mechanism.hidden_steps} steps, which leaves none of its {self.context}."
            )
        if (shock := mechanism.shock) and shock.age >= self.context:
            raise InvalidInputError(
                f"{mechanism.name} has a shock.age of {shock.age}, which must be below the context of {self.context}."
            )
        if isinstance(shock, ClockChange):
            first, last = self.open_origins[0] - shock.age, self.open_origins[-1] + self.horizons[-1]
            if not last - self.length <= shock.size <= first:
                raise InvalidInputError(
                    f"{mechanism.name} has a shock.size of {shock.size}, which takes the seasons from beyond the "
                    "path. Leave as many steps before the first context and after the last horizon."
                )
        for step in mechanism.change_points:
            if step > self.length:
                raise InvalidInputError(f"{mechanism.name} changes at step {step}, past the length of {self.length}.")

    @cached_property
    def horizons(self) -> tuple[int, ...]:
        """Every horizon that a mechanism has, in rising order."""
        return tuple(sorted({horizon for mechanism in self.mechanisms for horizon in mechanism.horizons}))

    @cached_property
    def calendar(self) -> Calendar:
        """The times and seasons that its tasks carry."""
        start = read(Start, self.start or DEFAULT_START, "suite.start")
        calendar = Calendar(start, self.step, (), tuple((first, stop) for first, stop in self.open_steps))
        usual = (calendar.steps_in_week,) if self.open_steps else usual_seasons(self.step)
        return replace(calendar, seasons=tuple(map(float, usual if self.seasons is None else self.seasons)))

    def base_from(self, mechanism: Mechanism) -> str | None:
        """The first mechanism of a sweep that has the same Base as this one, unless that is this one or none."""
        owner = self._base_owners.get(mechanism.name)
        return None if owner == mechanism.name else owner

    @cached_property
    def _base_owners(self) -> dict[str, str]:
        swept = [mechanism for mechanism in self.mechanisms if mechanism.sweep]
        of_base = cached({}, key=id)(path_identity)
        bases = [(of_base(mechanism.base), sorted(mechanism.seeds)) for mechanism in swept]
        return {mechanism.name: swept[bases.index(base)].name for mechanism, base in zip(swept, bases, strict=True)}

    @cached_property
    def open_origins(self) -> tuple[int, ...]:
        """The stated origins, or else those of the path's last two windows (the last alone in a short path)."""
        last = self.length - self.horizons[-1]
        earlier = last - self.horizons[-1]
        return tuple(sorted(self.origins or ((earlier, last) if earlier >= self.context else (last,))))

    def sealed_origins(self, mechanism: Mechanism) -> tuple[int, ...]:
        """Every origin where a change point gives each its own meaning, and otherwise the last.

        A context that overlaps its history shows its origin, so all mechanisms with one channel count use the same.
        """
        alike = (other for other in self.mechanisms if other.base.channels == mechanism.base.channels)
        return self.open_origins if any(other.change_points for other in alike) else self.open_origins[-1:]

    @property
    def history_length(self) -> int:
        """The first 80% of a path, or less where that would hold a future, a hidden step or the time of a shock."""
        hidden = max(max(one.hidden_steps, one.shock.age if one.shock else 0) for one in self.mechanisms)
        return min(self.length - self.length // 5, self.open_origins[0] - hidden)

    @property
    def why_not_sealable(self) -> str | None:
        """Why the suite can be drawn only as an open batch, or None if it can be sealed."""
        if self.open_only is not None:
            return self.open_only or "Its author marked it open only."
        if not all(mechanism.has_oracle for mechanism in self.mechanisms):
            return "Real noise comes from one finite series, so its tasks cannot be made secret and independent."
        if any(mechanism.hidden_steps for mechanism in self.mechanisms):
            return "A context with hidden steps shows which arm it belongs to."
        if any(isinstance(mechanism.shock, Gap) for mechanism in self.mechanisms):
            return "A ranking needs an answer to every task, and many models give none after a gap."
        return None

    def definition(self) -> dict[str, Any]:
        """The suite in full as JSON-able data, which `stored_suite` turns back into it."""
        definition: dict[str, Any] = json.loads(self._definition_text)
        return definition

    @cached_property
    def fingerprint(self) -> str:
        """The suite's identity: SHA-256 of its definition as compact JSON with sorted keys."""
        return hashlib.sha256(self._definition_text.encode()).hexdigest()

    def stored_as(self, definition: object) -> Self:
        """A copy that keeps `definition` word for word, and so takes its identity from it."""
        stored = replace(self)
        vars(stored)["_definition_text"] = _compact(definition)
        return stored

    @cached_property
    def _definition_text(self) -> str:
        # Reading checks a suite that was written in Python, and spells its numbers as a file's would be.
        written = write(read(Suite, self, "suite", kinds=KINDS))
        return _compact(written | {"fits": {fit.name: fit.written for fit in self.fits}} if self.fits else written)

    @cached_property
    def fits(self) -> tuple[Fit, ...]:
        """What its twins were fitted to. Most suites have none."""
        arms = (process for mechanism in self.mechanisms for process in mechanism.arms.values())
        return tuple({process.fit: None for process in arms if isinstance(process, Twin)})

    def save(self, path: str | PathLike[str]) -> Path:
        """Write it as a JSON suite file, which `evaluate` and a server can read."""
        if OWN_KIND in self._definition_text:
            raise InvalidInputError("A suite with a process written in Python has no file. Keep its code instead.")
        Path(path).write_text(self._definition_text + "\n", encoding="utf-8")
        return Path(path)

    @property
    def contents(self) -> str:
        """Its context, horizons and stresses in a sentence."""
        stresses = ", ".join(dict.fromkeys(one.sweep or one.name for one in self.mechanisms))
        return f"Context {self.context}, horizon {', '.join(map(str, self.horizons))}: {stresses}."

    def __repr__(self) -> str:
        return " ".join(filter(None, [f"Suite {self.name}.", self.description, self.contents]))

    def describe(self) -> dict[str, Any]:
        """The JSON-able catalogue entry. It holds no parameter of any process."""
        return {
            "name": self.name,
            "description": self.description,
            "length": self.length,
            "context": self.context,
            "horizons": list(self.horizons),
            "origins": list(self.open_origins),
            "scale_band": self.scale_band,
            "sealable": self.why_not_sealable is None,
            "why_not_sealable": self.why_not_sealable,
            "mechanisms": [
                {
                    "name": mechanism.name,
                    "description": mechanism.description,
                    "horizons": sorted(mechanism.horizons),
                    "seeds": sorted(mechanism.seeds),
                    "channels": mechanism.base.channels,
                    "has_oracle": mechanism.has_oracle,
                }
                for mechanism in self.mechanisms
            ],
        }


def _compact(definition: object) -> str:
    return json.dumps(definition, sort_keys=True, separators=(",", ":"))
