"""Columns as numbers, categories or dates. A panel checks each when a model first uses it."""
