"""From files, frames and receipts to a checked Panel."""
