"""Building models from airborne LiDAR: outlines, roof planes, and closed solids."""
