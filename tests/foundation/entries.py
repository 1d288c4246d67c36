"""Loading by name, past the registry's cache, which knows nothing of the weights folder that a test names."""

from stresscast_forecasters import registry

MODELS = ("chronos-2", "timesfm", "moirai", "ttm", "time-moe")


def load(name, **settings):
    given = {"precision": "float32"} | {key: str(value) for key, value in settings.items()}
    return registry.REFERENCES[name].load(given)


def predict(name, contexts, horizon):
    (prediction,) = load(name).predict(contexts, horizon, None)
    return prediction
