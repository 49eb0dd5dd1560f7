"""What every analysis shares. Nothing here is public."""
