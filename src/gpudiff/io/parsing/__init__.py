"""Bytes to fields: what is known of a table before anything is known of its meaning."""
