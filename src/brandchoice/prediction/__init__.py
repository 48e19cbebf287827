"""Probabilities, validation, posteriors and willingness to pay."""
