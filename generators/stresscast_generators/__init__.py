"""Processes with exact oracles, suites of them, and open and sealed draws."""

from stresscast_generators.draw.open import base_groups, draw_open, open_layout
from stresscast_generators.draw.sealed import KEY_BYTES, draw_sealed, sealed_layout
from stresscast_generators.draw.verification import Verification, commitment, redraw_laws, verify_sealed
from stresscast_generators.draw.versions import VERSION, draw_format
from stresscast_generators.informed.forecast import has_informed_forecaster, informed_forecast
from stresscast_generators.processes.laws import NormalLaw, StudentLaw
from stresscast_generators.processes.process import Oracle, Process, Simulation
from stresscast_generators.processes.var import VectorAutoregression, spectral_radius
from stresscast_generators.suites.builtin import BUILTIN_SUITES, builtin_suite, builtin_suites, var_systems
from stresscast_generators.suites.donor import donor_suite
from stresscast_generators.suites.file import parse_suite, stored_suite, suite_from_definition
from stresscast_generators.suites.resizing import resized
from stresscast_generators.suites.suite import Mechanism, Suite
from stresscast_generators.suites.sweeps import sweep

__all__ = [
    "BUILTIN_SUITES",
    "KEY_BYTES",
    "VERSION",
    "Mechanism",
    "NormalLaw",
    "Oracle",
    "Process",
    "Simulation",
    "StudentLaw",
    "Suite",
    "VectorAutoregression",
    "Verification",
    "base_groups",
    "builtin_suite",
    "builtin_suites",
    "commitment",
    "donor_suite",
    "draw_format",
    "draw_open",
    "draw_sealed",
    "has_informed_forecaster",
    "informed_forecast",
    "open_layout",
    "parse_suite",
    "redraw_laws",
    "resized",
    "sealed_layout",
    "spectral_radius",
    "stored_suite",
    "suite_from_definition",
    "sweep",
    "var_systems",
    "verify_sealed",
]
