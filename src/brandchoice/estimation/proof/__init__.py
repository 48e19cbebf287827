"""Proving which maximum is best, and that none is missing from the list."""
