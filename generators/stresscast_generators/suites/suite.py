"""Suites and their mechanisms."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

from stresscast_domain.declarations import MAX_SEEDS, Seed
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Arm, MechanismLayout
from stresscast_domain.validation import Between, Entries, Table, read, refuse_repeats
from stresscast_generators import limits
from stresscast_generators.processes.composed import Composed
from stresscast_generators.processes.innovations import Donor
from stresscast_generators.processes.process import Process
from stresscast_generators.processes.registry import KINDS
from stresscast_generators.schema import Name, Positive, Text
from stresscast_generators.suites.definition import FORMATS, write

Seeds = Annotated[tuple[Seed, ...], Entries(1, MAX_SEEDS)]
Horizons = Annotated[tuple[Annotated[int, Between(1, limits.MAX_HORIZON)], ...], Entries(1, limits.MAX_HORIZONS)]
Origins = Annotated[tuple[Annotated[int, Between(1, limits.MAX_LENGTH)], ...], Entries(1, limits.MAX_ORIGINS)]


@dataclass(frozen=True)
class Mechanism(Table):
    """One stress: two processes, `base` and `shift`, that differ in one respect."""

    name: Name
    base: Process
    shift: Process
    description: Text = ""
    seeds: Seeds = tuple(range(1101, 1111))
    horizons: Horizons = (1, 24, 96, 192)
    # Shift's context repeats its last visible value over this many final steps. The oracle still sees them.
    hidden_steps: Annotated[int, Between(0, limits.MAX_CONTEXT)] = 0

    def __post_init__(self) -> None:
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

    def check_seeds(self, seeds: tuple[int, ...], length: int) -> None:
        """Refuse seeds that would share a block of real noise."""
        for process in self.arms.values():
            if isinstance(process, Composed) and isinstance(process.innovation, Donor):
                process.innovation.blocks(seeds, length)

    def layout(self, replicates: Iterable[int], origins: Iterable[int]) -> MechanismLayout:
        """The mechanism's shape in a batch with these replicates and origins."""
        return MechanismLayout(
            name=self.name,
            description=self.description,
            horizons=tuple(sorted(self.horizons)),
            origins=tuple(sorted(origins)),
            replicates=tuple(sorted(replicates)),
            channels=self.base.channels,
            finite_fourth_moment=self.base.finite_fourth_moment and self.shift.finite_fourth_moment,
            has_oracle=self.has_oracle,
        )


@dataclass(frozen=True)
class Suite(Table):
    """Mechanisms, and the windows that are cut from their paths. docs/suites.md explains each field."""

    name: Name
    mechanisms: Annotated[tuple[Mechanism, ...], Entries(1, limits.MAX_MECHANISMS)]
    description: Text = ""
    length: Annotated[int, Between(33, limits.MAX_LENGTH)] = 4096
    context: Annotated[int, Between(32, limits.MAX_CONTEXT)] = 512
    origins: Origins | None = None
    scale_band: Positive | None = None
    # The author's reason why the suite must not be sealed.
    open_only: Text | None = None
    # The format of the definition. It stays 1 where a suite names none, since it is part of every open task id.
    format: Annotated[int, Between(1, max(FORMATS))] = 1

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
        for mechanism in self.mechanisms:
            self._check_fits(mechanism)

    def _check_fits(self, mechanism: Mechanism) -> None:
        mechanism.check_seeds(mechanism.seeds, self.length)
        if mechanism.hidden_steps >= self.context:
            raise InvalidInputError(
                f"{mechanism.name} hides {mechanism.hidden_steps} steps, which leaves none of its {self.context}."
            )
        for step in mechanism.change_points:
            if step > self.length:
                raise InvalidInputError(f"{mechanism.name} changes at step {step}, past the length of {self.length}.")

    @cached_property
    def horizons(self) -> tuple[int, ...]:
        """Every horizon that a mechanism has, in rising order."""
        return tuple(sorted({horizon for mechanism in self.mechanisms for horizon in mechanism.horizons}))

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
        """The first 80% of a path, or less where that would hold a future or a hidden step."""
        hidden = max(mechanism.hidden_steps for mechanism in self.mechanisms)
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
        return _compact(write(read(Suite, self, "suite", kinds=KINDS)))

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
