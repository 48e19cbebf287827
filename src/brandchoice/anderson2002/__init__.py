"""The examples, studies and figures of Anderson (2002)."""
