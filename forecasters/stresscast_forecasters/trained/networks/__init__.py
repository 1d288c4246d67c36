"""The fifteen architectures, one to a module."""
