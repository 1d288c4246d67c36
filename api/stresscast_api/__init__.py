"""The HTTP service: routes, accounts and pages."""
