"""Tables, stored arrays and the job ledger."""
