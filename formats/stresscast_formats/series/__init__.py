"""Files of real series, for channel studies and as donors of real noise."""
