"""Builds the buildings of a survey of any size, a square at a time."""
