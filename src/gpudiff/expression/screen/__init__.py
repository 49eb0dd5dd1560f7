"""Screens: many groups, each against one control or against the rest, in one pass over the data."""
