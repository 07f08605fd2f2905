"""How right a table is: pure functions of records."""
