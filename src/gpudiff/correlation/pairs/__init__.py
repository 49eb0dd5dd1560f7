"""The pairs: which they are, and the passes over them."""
