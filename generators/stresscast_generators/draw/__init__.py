"""Drawing a suite as an open or a sealed batch, and verifying a draw."""
