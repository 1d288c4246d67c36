"""Data generators that state their own conditional distribution."""
