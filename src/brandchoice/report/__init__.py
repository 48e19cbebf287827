"""Text tables, plots and pages."""
