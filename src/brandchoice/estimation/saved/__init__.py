"""Fits as versioned JSON. Each version has its own frozen structs: live classes are never the schema."""
