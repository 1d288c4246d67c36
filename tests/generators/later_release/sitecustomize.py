"""On PYTHONPATH, this makes a process run as a later release might.

Every dataclass of a suite or a draw gains a defaulted field, which new layouts fill in. There is one more kind of
process, and new batches have a draw format that commits to more and draws other numbers.
"""

import dataclasses
import re

_GROWING = re.compile(r"stresscast_(domain\.(arrays|layout)|generators\.(processes\.\w+|(suites\.)?suite))")
_dataclass = dataclasses.dataclass


def _with_a_new_field(cls=None, **options):
    if cls is None:
        return lambda cls: _with_a_new_field(cls, **options)
    if _GROWING.fullmatch(cls.__module__):
        cls.__annotations__ = {**cls.__annotations__, "added": int}
        cls.added = dataclasses.field(default=0, kw_only=True)
    return _dataclass(cls, **options)


def _grow():
    dataclasses.dataclass = _with_a_new_field
    import stresscast_generators as generators
    from stresscast_generators.draw import versions
    from stresscast_generators.processes.registry import KINDS

    dataclasses.dataclass = _dataclass

    layout = generators.Mechanism.layout
    generators.Mechanism.layout = lambda *arguments: dataclasses.replace(layout(*arguments), added=1)
    KINDS[generators.Process] += (type("NewKind", (generators.VectorAutoregression,), {"kind": "new"}),)
    newest = versions.DRAW_FORMATS[versions.VERSION]
    versions.DRAW_FORMATS["later"] = dataclasses.replace(
        newest,
        redraw=lambda suite, key, *rest: newest.redraw(suite, key[::-1], *rest),
        labels=lambda draw: newest.labels(draw) | {"added": draw.truth.added},
        mechanism_fields=(*newest.mechanism_fields, "added"),
    )
    generators.VERSION = versions.VERSION = "later"


_grow()
