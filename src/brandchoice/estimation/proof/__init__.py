"""Proving which maximum is best."""
