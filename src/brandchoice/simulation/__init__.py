"""Households followed through time, with their choices feeding back."""
