"""Work on chunks of households: on threads, from disk and on Dask."""
