"""Geometry that datasets, methods and the harness share."""
