"""The panel mixed logit."""
