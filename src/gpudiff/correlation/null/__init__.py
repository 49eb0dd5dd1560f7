"""What the pairs look like when the labels mean nothing."""
