"""The optimiser, the search, the proof, the errors and the result."""
