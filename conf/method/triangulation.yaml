name: triangulation
about: the raw LiDAR, triangulated in plan; for task=geometry
_target_: urbanbench.methods.surfaces.triangulation.Triangulation
