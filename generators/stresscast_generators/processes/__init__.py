"""Data generators that state their own exact conditional mean and variance."""
