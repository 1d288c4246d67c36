"""The series that a study reads, and the windows that it cuts from it."""
