"""The public classes, whose methods lead to everything below."""
