"""Terms that depend on a household's earlier occasions."""
