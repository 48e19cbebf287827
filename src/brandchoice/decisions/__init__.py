"""Elasticities, scenarios and prices."""
