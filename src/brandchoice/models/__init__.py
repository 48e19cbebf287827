"""One likelihood per model, each a sum over chunks of households."""
