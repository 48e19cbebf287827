"""The file formats of a demand model."""
