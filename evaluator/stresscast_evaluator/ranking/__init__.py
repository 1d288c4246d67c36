"""All the models of a batch, side by side."""
