"""Generated airborne LiDAR surveys of towns and country, with several returns a pulse."""
