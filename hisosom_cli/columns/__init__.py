"""A table's columns: their names and roles, and the language for choosing among them."""
