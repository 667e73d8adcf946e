"""The cube path: loads into L0, the product, and the way out through fixpipe."""
