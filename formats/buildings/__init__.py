"""Footprints in, and building models out."""
