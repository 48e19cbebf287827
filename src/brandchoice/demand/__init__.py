"""Demand in units and weeks: whether to buy on a trip, which brand, and how much."""
