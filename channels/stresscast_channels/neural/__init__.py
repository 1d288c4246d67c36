"""The parts of a channel study that need torch."""
