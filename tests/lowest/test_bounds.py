from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.lowest.requirements import dependencies

REQUIRED = {requirement.name: requirement for requirement in map(Requirement, dependencies())}


@pytest.mark.lowest
def test_every_dependency_is_at_its_lower_bound():
    for name, requirement in REQUIRED.items():
        (bound,) = (clause.version for clause in requirement.specifier if clause.operator == ">=")
        assert Version(version(name)) == Version(bound), name


@pytest.mark.parametrize(
    ("python", "platform", "machine", "system", "has_build"),
    [
        ("3.13", "darwin", "x86_64", "Darwin Kernel Version 22.6.0", True),
        ("3.14", "darwin", "x86_64", "Darwin Kernel Version 24.1.0", False),
        ("3.14", "darwin", "arm64", "Darwin Kernel Version 22.6.0", False),
        ("3.14", "darwin", "arm64", "Darwin Kernel Version 23.0.0", True),
        ("3.14", "linux", "x86_64", "#1 SMP", True),
        ("3.14", "win32", "AMD64", "10.0.26100", True),
        ("3.15", "linux", "x86_64", "#1 SMP", False),
    ],
)
def test_onnxruntime_is_required_only_where_it_has_a_build(python, platform, machine, system, has_build):
    names = ("python_version", "sys_platform", "platform_machine", "platform_version")
    environment = dict(zip(names, (python, platform, machine, system), strict=True))
    assert REQUIRED["onnxruntime"].marker.evaluate(environment) == has_build
