"""Tests and maps of a loyalty model."""
