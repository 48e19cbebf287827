"""From each kind of source to a Table."""
