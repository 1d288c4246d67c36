"""A forecaster that knows the processes of `discovery` but sees only the context."""
