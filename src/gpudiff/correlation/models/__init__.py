"""The methods that score a pair."""
