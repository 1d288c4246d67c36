"""Which sources to keep for each target: their lags, the joint choice among them, and its test."""
