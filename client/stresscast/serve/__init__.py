"""Running the whole service on this machine."""
