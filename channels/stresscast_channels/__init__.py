"""Channel studies: which channels are related, useful, used and truly needed."""
