"""Tiny ONNX models, written by hand so that these tests need no torch."""

from onnx import parser

from stresscast_formats import check_onnx

_HEADER = '<ir_version: 10, opset_import: ["": 18]>'


def _model(steps, horizon, body, last_axis=""):
    signature = f"(float[n, {steps}{last_axis}] context) => (float[n, {horizon}{last_axis}] forecast)"
    file = parser.parse_model(f"{_HEADER} net {signature} {{ {body} }}").SerializeToString()
    check_onnx(file)
    return file


def _repeat_last_value(steps, horizon):
    return f"""
        last = Constant <value = int64[{horizon}] {{{", ".join([str(steps - 1)] * horizon)}}}> ()
        naive = Gather <axis = 1> (context, last)
    """


def naive_model(steps, horizon, factor=1.0):
    scaling = f"factor = Constant <value = float {{{factor}}}> () forecast = Mul (naive, factor)"
    return _model(steps, horizon, _repeat_last_value(steps, horizon) + scaling)


def constant_model(steps, horizon):
    return naive_model(steps, horizon, 0.0)


def endless_model(steps, horizon, channels=None):
    last_axis = f", {channels}" if channels else ""
    loop = f"""
        yes = Constant <value = bool {{1}}> ()
        forecast = Loop ("", yes, naive) <body = again (int64 turn, bool go, float[n, {horizon}{last_axis}] x)
            => (bool more, float[n, {horizon}{last_axis}] y) {{ more = Identity (go) y = Neg (x) }}>
    """
    return _model(steps, horizon, _repeat_last_value(steps, horizon) + loop, last_axis)


def greedy_model(steps, horizon):
    """It fills 32 GB, in a way that depends on its input so that no optimiser can skip it."""
    filling = """
        size = Constant <value = int64[2] {100000, 80000}> ()
        seed = ReduceMax <keepdims = 0> (context)
        huge = Expand (seed, size)
        total = ReduceSum <keepdims = 0> (huge)
        forecast = Add (naive, total)
    """
    return _model(steps, horizon, _repeat_last_value(steps, horizon) + filling)
