"""A table's headers, rows and times."""
