"""The processes that claim jobs and run them, in both modes."""
