"""A formula's syntax, and its ordinary factors."""
