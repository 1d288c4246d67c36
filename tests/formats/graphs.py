"""Small ONNX models."""

from onnx import helper, parser

UNIVARIATE = "(double[N, 8] x) => (double[N, 8] y)"


def model(signature, body, functions="", levels=None):
    text = f'<ir_version: 9, opset_import: ["": 18, "local": 1]> forecaster {signature} {{ {body} }} {functions}'
    proto = parser.parse_model(text)
    if levels:
        helper.set_model_props(proto, {"levels": levels})
    return proto.SerializeToString()


ENDLESS = model(
    UNIVARIATE,
    """
    trips = Constant <value = int64 {4611686018427387904}> ()
    go = Constant <value = bool {1}> ()
    y = Loop (trips, go, x) <body = step (int64 i, bool c, double[N, 8] v) => (bool again, double[N, 8] w) {
        again = Identity (c)
        w = Neg (v)
    }>
    """,
)
