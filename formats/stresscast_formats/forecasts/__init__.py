"""Forecast files. Each format's reader fills `assembly.Block`s, which are checked in one place."""
