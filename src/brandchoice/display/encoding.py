"""Text that the standard output can take."""

import sys

_SPELT = {
    "γ": "gamma",
    "β": "beta",
    "δ": "delta",
    "λ": "lambda",
    "κ": "kappa",
    "χ": "chi",
    "∞": "inf",
    "²": "^2",
}


def printable(text: str) -> str:
    """A pipe on Windows has a legacy code page, with no Greek."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = {letter: word for letter, word in _SPELT.items() if not letter.encode(encoding, "ignore")}
    return text.translate(str.maketrans(lacking)).encode(encoding, "replace").decode(encoding)
