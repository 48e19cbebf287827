"""The Panel and its operations."""
