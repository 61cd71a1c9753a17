"""Elevation rasters of any size: the terrain, the surface, and the heights between them."""
