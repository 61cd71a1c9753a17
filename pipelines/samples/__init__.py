"""Samples of clouds, and their figures."""
