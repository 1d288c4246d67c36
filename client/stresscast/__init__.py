"""Find out why a forecaster degrades under stress."""
