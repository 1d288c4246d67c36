"""Jobs, the processes that run them, and the only code that opens the vault."""
