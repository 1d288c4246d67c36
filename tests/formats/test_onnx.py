import os
import re
import subprocess
import sys
import time

import numpy as np
import onnx
import psutil
import pytest
from onnx import TensorProto

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_forecasters.uploaded import ModelFailedError, OnnxForecaster, export_onnx
from stresscast_forecasters.uploaded.failures import FIXED_MESSAGES
from stresscast_formats import check_onnx
from tests.formats.graphs import ENDLESS, UNIVARIATE, model

CONTEXTS = np.random.default_rng(0).normal(size=(5, 8, 3))


def predict(data, contexts=CONTEXTS, horizon=4, **limits):
    check_onnx(data)
    with OnnxForecaster(data, **limits) as forecaster:
        (prediction,) = forecaster.predict(contexts, horizon, None)
    return prediction


def test_exported_torch_module_gives_its_local_output():
    torch = pytest.importorskip("torch")

    class Mixer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.over_time, self.over_channels = torch.nn.Linear(8, 6), torch.nn.Linear(3, 3)
            self.dropout = torch.nn.Dropout(0.5)

        def forward(self, contexts):
            point = self.dropout(self.over_channels(self.over_time(contexts.mT).mT))
            return point, torch.stack([point + 1, point - 1], dim=-1)

    module = Mixer()
    prediction = predict(export_onnx(module, steps=8, channels=3, levels=(0.9, 0.1)))
    assert module.training
    local = module.eval()(torch.tensor(CONTEXTS, dtype=torch.float32))[0].detach().numpy()[:, :4]
    np.testing.assert_allclose(prediction.point, local, atol=1e-6)
    assert prediction.levels == (0.1, 0.9)
    np.testing.assert_allclose(prediction.quantiles, [local - 1, local + 1], atol=1e-6)


def test_univariate_model_with_fixed_batch_and_short_context_runs_on_each_channel():
    prediction = predict(model("(double[4, 6] x) => (double[4, 6] y)", "y = Neg (x)"))
    np.testing.assert_array_equal(prediction.point, -CONTEXTS[:, 2:6])


def test_model_can_be_told_the_horizon():
    data = model(
        "(double[N, T, C] x, int64 horizon) => (double[N, T, C] y)", "h = Cast <to = 11> (horizon) y = Add (x, h)"
    )
    contexts = np.random.default_rng(0).normal(size=(300, 8, 2))
    with OnnxForecaster(data) as forecaster:
        assert not forecaster.horizons_are_prefixes and not forecaster.isolates_contexts
        for horizon in (2, 5):
            np.testing.assert_array_equal(
                forecaster.predict(contexts, horizon, None)[0].point, contexts[:, :horizon] + horizon
            )


GREEDY = """
    size = Constant <value = int64[3] {100000000, 1, 1}> ()
    many = Expand (x, size)
    large = Exp (many)
    axes = Constant <value = int64[1] {0}> ()
    y = ReduceMax <keepdims = 0> (large, axes)
"""


@pytest.mark.parametrize(
    ("data", "options", "failure"),
    [
        (ENDLESS, {"seconds": 1}, "time"),
        (model(UNIVARIATE, GREEDY), {"memory_bytes": 1 << 30}, "memory"),
        (model(UNIVARIATE, "y = Log (x)"), {}, "values"),
        (model(UNIVARIATE, "y = Neg (x)"), {"horizon": 9}, "signature"),
        (model("(double[N, 8, 2] x) => (double[N, 8, 2] y)", "y = Neg (x)"), {}, "signature"),
        (
            model("(double[N, 8] x) => (double[N, 8] y, double[N, 8] quantiles)", "y = Neg (x) quantiles = Abs (x)"),
            {},
            "signature",
        ),
        (model(UNIVARIATE, "size = Constant <value = int64[2] {-1, 7}> () y = Reshape (x, size)"), {}, "run"),
        (model(UNIVARIATE, "y = Neg (absent)"), {}, "load"),
    ],
    ids=["endless", "greedy", "nan", "short", "channels", "no levels", "bad reshape", "bad graph"],
)
def test_failure_has_a_fixed_message_and_leaves_no_process(data, options, failure):
    check_onnx(data)  # The checking process stays for the next model.
    before = set(psutil.Process().children())
    with pytest.raises(ModelFailedError) as raised:
        predict(data, **options)
    assert raised.value.fixed_message == FIXED_MESSAGES[failure]
    assert len(str(raised.value)) > len(raised.value.fixed_message)
    assert set(psutil.Process().children()) <= before


def test_process_has_no_secrets_and_no_descriptors_of_ours(monkeypatch, tmp_path):
    monkeypatch.setenv("STRESSCAST_DATABASE_URL", "secret")
    before = set(psutil.Process().children())
    with (tmp_path / "vault").open("w") as vault:
        os.set_inheritable(vault.fileno(), True)
        with OnnxForecaster(model(UNIVARIATE, "y = Neg (x)")):
            (child,) = set(psutil.Process().children()) - before
            assert child.environ() == {}
            assert child.open_files() == []


def test_looping_model_dies_with_its_parent():
    script = (
        "import sys, numpy; from stresscast_forecasters.uploaded import OnnxForecaster;"
        "forecaster = OnnxForecaster(sys.stdin.buffer.read()); print(flush=True);"
        "forecaster.predict(numpy.ones((1, 8, 1)), 1, None)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdin.write(ENDLESS)
        parent.stdin.close()
        parent.stdout.readline()
        (child,) = psutil.Process(parent.pid).children()
        busy = child.cpu_times().user + 0.1
        while child.cpu_times().user < busy:
            time.sleep(0.02)
        parent.kill()
    for _ in range(400):
        try:
            if child.status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.05)
    child.kill()
    pytest.fail("the model's process outlived its parent")


BRANCH = """
    go = Constant <value = bool {1}> ()
    y = If (go) <then_branch = a () => (double[N, 8] u) { u = %s },
                 else_branch = b () => (double[N, 8] v) { v = Neg (x) }>
"""
FUNCTION = '<domain: "local", opset_import: ["": 18]> Twice (a) => (b) { b = %s }'


@pytest.mark.parametrize(
    "data",
    [
        model(UNIVARIATE, "y = com.microsoft.Gelu (x)"),
        model(UNIVARIATE, "y = NotAnOperator (x)"),
        model(UNIVARIATE, "y = local.Twice (x)"),
        model(UNIVARIATE, BRANCH % "mine.Op (x)"),
        model(UNIVARIATE, "y = local.Twice (x)", FUNCTION % "mine.Op (a)"),
        model(UNIVARIATE, "y = com.microsoft.Twice (x)", (FUNCTION % "Add (a, a)").replace("local", "com.microsoft")),
    ],
    ids=["extension", "unknown", "undefined", "subgraph", "function", "shadowed extension"],
)
def test_custom_operators_are_refused(data):
    with pytest.raises(InvalidInputError, match="custom operator"):
        check_onnx(data)


def test_function_of_standard_operators_runs():
    prediction = predict(model(UNIVARIATE, "y = local.Twice (x)", FUNCTION % "Add (a, a)"))
    np.testing.assert_array_equal(prediction.point, 2 * CONTEXTS[:, :4])


@pytest.mark.parametrize(
    "place",
    [
        lambda proto: proto.graph.initializer.add(),
        lambda proto: proto.graph.sparse_initializer.add().values,
        lambda proto: proto.graph.node[0].attribute[0].t,
        lambda proto: proto.graph.node[1].attribute[0].g.initializer.add(),
        lambda proto: proto.functions[0].node[0].attribute.add().tensors.add(),
        lambda proto: proto.functions[0].attribute_proto.add().t,
    ],
)
def test_external_data_is_refused_wherever_it_is(place):
    proto = onnx.load_model_from_string(model(UNIVARIATE, BRANCH % "local.Twice (x)", FUNCTION % "Add (a, a)"))
    check_onnx(proto.SerializeToString())
    tensor = place(proto)
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    with pytest.raises(InvalidInputError, match="external data"):
        check_onnx(proto.SerializeToString())


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\x80\x04a pickle",
        ENDLESS[:-9],
        model("(double[N] x) => (double[N] y)", "y = Neg (x)"),
        model("(double[N, 8] x, double[N, 8] z) => (double[N, 8] y)", "y = Add (x, z)"),
    ],
    ids=["empty", "pickle", "cut short", "one axis", "two inputs"],
)
def test_other_files_and_signatures_are_refused(data):
    with pytest.raises(InvalidInputError):
        check_onnx(data)


def test_millions_of_empty_parts_are_refused_and_never_parsed_by_the_caller(monkeypatch):
    monkeypatch.delattr(onnx, "load_model_from_string")
    with pytest.raises(TooLargeError, match="2,000,000"):
        check_onnx(b"\x42\x00" * 2_100_000)


def stamped(ir=9, opset=18, ml_opset=1, function_opset=None):
    proto = onnx.load_model_from_string(model(UNIVARIATE, "y = Neg (x)", FUNCTION % "Neg (a)" * bool(function_opset)))
    proto.ir_version, proto.opset_import[0].version = ir, opset
    proto.opset_import.add(domain="ai.onnx.ml", version=ml_opset)
    for function in proto.functions:
        function.opset_import[0].version = function_opset
    return proto.SerializeToString()


@pytest.mark.parametrize("kind", ["ir", "opset", "ml_opset"])
def test_the_check_passes_just_the_versions_that_the_runtime_loads(kind):
    with pytest.raises(InvalidInputError, match=r"loads up to \d+\. .* or upgrade onnxruntime") as raised:
        check_onnx(stamped(**{kind: 999}))
    newest = int(re.search(r"loads up to (\d+)", str(raised.value))[1])
    np.testing.assert_array_equal(predict(stamped(**{kind: newest})).point, -CONTEXTS[:, :4])
    with pytest.raises(InvalidInputError, match="loads up to"):
        check_onnx(stamped(**{kind: newest + 1}))
    with pytest.raises(ModelFailedError, match="could not be loaded"):
        OnnxForecaster(stamped(**{kind: newest + 1}))


def test_a_functions_opset_is_checked_too():
    with pytest.raises(InvalidInputError, match="opset 999"):
        check_onnx(stamped(function_opset=999))


WITHOUT_ONNX = """
import pathlib, sys, pytest
sys.modules.update(onnx=None, onnxruntime=None)
import stresscast, stresscast_api.app, stresscast_channels.study, stresscast_worker.runtime.executor
from stresscast_forecasters.uploaded import OnnxForecaster
from stresscast_formats import check_onnx

assert stresscast.evaluate("naive", seeds=[1], progress=False).summary.oracle_distance > 0
path = pathlib.Path(sys.argv[1])
for use, given in (stresscast.evaluate, path), (check_onnx, path.read_bytes()), (OnnxForecaster, path.read_bytes()):
    with pytest.raises(stresscast.UnavailableError, match="Run: pip install .*onnxruntime"):
        use(given)
"""


def test_without_its_packages_onnx_says_why_and_all_else_works(tmp_path):
    (tmp_path / "model.onnx").write_bytes(stamped())
    subprocess.run([sys.executable, "-c", WITHOUT_ONNX, tmp_path / "model.onnx"], check=True)
