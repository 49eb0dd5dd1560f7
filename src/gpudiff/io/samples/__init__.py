"""Cells to a study: which are samples and features, and each sample's labels."""
