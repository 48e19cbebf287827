"""Finding the maxima of a likelihood."""
