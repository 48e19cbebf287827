"""From receipt lines to a panel, by a recipe."""
