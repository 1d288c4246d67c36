"""Reference forecasters behind one small interface."""
