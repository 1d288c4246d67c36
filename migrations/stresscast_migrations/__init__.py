"""The database schema's history, with its roles and grants."""
