"""A suite's ids and numbers follow from its definition, and outlive changes to the code."""

import json
import os
import subprocess
import sys
from dataclasses import MISSING, dataclass, fields, replace
from pathlib import Path

import numpy as np
import pytest

from stresscast_domain.errors import InvalidInputError, UnavailableError
from stresscast_domain.validation import default_of
from stresscast_generators import Mechanism, Process, Suite, builtin_suite, draw_open, stored_suite
from stresscast_generators import suite_from_definition as read_suite
from stresscast_generators.processes.composed import Composed
from stresscast_generators.processes.drawn import Range
from stresscast_generators.processes.fitted import FittedSeries
from stresscast_generators.processes.process import Oracle, Simulation
from stresscast_generators.processes.registry import KINDS
from stresscast_generators.processes.scales import Constant
from stresscast_generators.processes.twin import Bursts
from stresscast_generators.suites.definition import _ALWAYS_STATED, write
from tests.generators.pins import pin, suites

HERE = Path(__file__).parent
# The suites of release 0.1.0 were pinned by that release. Add an entry for a new suite, and never change one.
PINS = json.loads((HERE / "pins.json").read_text())
SUITES = suites()
# Stored definitions leave these out, so changing one would change their meaning. Add a line for each new field.
UNSTATED_DEFAULTS = {
    "Suite.format": 1,
    "Suite.step": "1h",
    "Suite.start": None,
    "Suite.seasons": None,
    "Suite.open_steps": [],
    "Mechanism.sweep": None,
    "Mechanism.strength": None,
    "Mechanism.shock": None,
    "composed.memory": [],
    "composed.normalised": False,
    "markov.centre": {"kind": "linear", "intercept": 0.0, "slope": 0.0},
    "markov.cycle": {"kind": "none"},
    "seasons.amplitudes": None,
    "seasons.shapes": None,
    "spike.age": 1,
    "units.factor": 1.0,
    "units.offset": 0.0,
    "twin.since": 0,
    "twin.unit": 1.0,
    "twin.noise": 1.0,
    "twin.bursts": {},
    "FittedSeries.spread": None,
    "FittedSeries.floor": None,
    "FittedSeries.whole": False,
    "FittedSeries.scale": 1.0,
    "Bursts.size": 1.0,
    "Bursts.share": 0.05,
    "Bursts.persistence": 0.0,
    "Range.log": False,
    "Range.points": None,
}


def to_rounding(pinned):
    return {key: pytest.approx(value, rel=1e-11) if "values" in key else value for key, value in pinned.items()}


@pytest.mark.parametrize("name", SUITES)
def test_a_suite_keeps_the_ids_and_numbers_that_it_was_released_with(name):
    """Even rewording a description changes the ids. Put such a change in a suite with another name."""
    assert pin(SUITES[name]) == to_rounding(PINS[name])


def test_new_fields_kinds_and_draw_formats_move_nothing():
    later = os.environ | {"PYTHONPATH": str(HERE / "later_release")}
    script = "import runpy, stresscast_generators as g; g.Suite.added; runpy.run_path('pins.py', run_name='__main__')"
    found = json.loads(subprocess.check_output([sys.executable, "-c", script], env=later, cwd=HERE))
    assert found == {name: to_rounding(pinned) for name, pinned in PINS.items()}


def test_every_kind_is_in_a_pinned_suite():
    pinned = "".join(json.dumps(suite.definition()) for suite in SUITES.values())
    assert [cls for kinds in KINDS.values() for cls in kinds if f'"kind": "{cls.kind}"' not in pinned] == []


def test_a_default_that_definitions_leave_out_never_changes():
    classes = [
        ("Suite", Suite),
        ("Mechanism", Mechanism),
        ("Range", Range),
        ("Bursts", Bursts),
        ("FittedSeries", FittedSeries),
        *((c.kind, c) for kinds in KINDS.values() for c in kinds),
    ]
    unstated = {
        f"{name}.{field.name}": write(default_of(field))
        for name, cls in classes
        for field in fields(cls)
        if default_of(field) is not MISSING and field.name not in _ALWAYS_STATED.get(name, ())
    }
    assert unstated == UNSTATED_DEFAULTS


def test_a_new_field_is_part_of_the_identity_once_it_is_used():
    @dataclass(frozen=True)
    class Graded(Mechanism):
        grade: float = 1.0

    plain = vars(builtin_suite("discovery").mechanisms[0])
    assert ["grade" in write(Graded(**plain, grade=grade)) for grade in (1.0, 2.0)] == [False, True]


def test_a_stored_suite_keeps_its_definition_and_a_changed_copy_does_not():
    definition = SUITES["every-kind"].definition()
    stored = stored_suite(definition)
    assert (stored.definition(), stored.fingerprint) == (definition, PINS["every-kind"]["fingerprint"])
    assert replace(stored, name="other").definition() == definition | {"name": "other"}
    assert read_suite(definition | {"format": 1}).fingerprint == stored.fingerprint


@pytest.mark.parametrize(
    ("later", "cause"),
    [({"format": 99, "other": 1}, "has format 99, and this release reads 1"), ({"other": 1}, "has no key 'other'")],
)
def test_a_later_definition_asks_for_a_newer_release(later, cause):
    with pytest.raises(UnavailableError, match=f"needs a newer Stresscast.*{cause}"):
        stored_suite(SUITES["donor"].definition() | later)


class Walk(Process):
    def __init__(self, step):
        self.step = step

    def simulate(self, streams, length):
        values = np.cumsum(self.step * streams.normal(1, length), axis=-1)
        leads = np.arange(1.0, length)
        return Simulation(values, lambda at, horizon: Oracle(values[..., at - 1, None], self.step**2 * leads[:horizon]))


def suite_with(shift):
    return Suite("mine", (Mechanism("stress", Composed(), shift, seeds=(1, 2), horizons=(4,)),), length=64, context=32)


def test_a_process_written_in_python_is_identified_by_its_class_and_parameters():
    first, again, other = (draw_open(suite_with(Walk(step))) for step in (2.0, np.float64(2), 3.0))
    assert first.tasks.ids == again.tasks.ids
    assert not set(first.tasks.ids) & set(other.tasks.ids)
    assert first.truth.variance.max() == 16

    class Louder(Constant):
        pass

    assert suite_with(Composed(scale=Louder())).fingerprint != suite_with(Composed()).fingerprint
    with pytest.raises(InvalidInputError, match="starts with an underscore"):
        draw_open(suite_with(Walk(print)))


def test_a_suite_written_in_python_is_checked_and_identified_as_its_file_is():
    mechanism = Mechanism("stress", Composed(), Composed(scale=Constant(1)), seeds=range(1, 3), horizons=[4])
    table = {"name": "stress", "shift": {"scale": {"sigma": 1.0}}, "seeds": [1, 2], "horizons": [4]}
    assert Suite("mine", [mechanism]).fingerprint == read_suite({"name": "mine", "mechanisms": [table]}).fingerprint
    with pytest.raises(InvalidInputError, match=r"\['stress'\].shift.scale.sigma must be a number from 1e-06.*got -1"):
        draw_open(suite_with(Composed(scale=Constant(-1))))
