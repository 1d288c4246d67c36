"""What a caller may read, as typed results. Routes and pages both call these."""
