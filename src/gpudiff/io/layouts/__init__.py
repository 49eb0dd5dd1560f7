"""From a table to a matrix: its samples lie in columns, in rows or down a long table."""
