"""An estimate set beside the households that it is applied to."""
