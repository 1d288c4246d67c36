"""Tables, through polars. Only the functions that read or write one import this package."""
