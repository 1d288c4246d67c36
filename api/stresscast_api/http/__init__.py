"""What every route shares: callers, limits, parameters, responses and errors."""
