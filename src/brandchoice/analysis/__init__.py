"""What can be learnt from a fit: tests, simulations, predictions and decisions."""
