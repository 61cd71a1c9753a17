name: dual_contouring
about: 2.5D dual contouring of the LiDAR alone (Zhou and Neumann 2010); for task=geometry
_target_: urbanbench.methods.surfaces.dual_contouring.DualContouring
cell: null # metres; by default, `spacings` times the spacing of the returns
spacings: 1.75
boundary_weight: 1.0
tolerance: 1.0 # the error, in squared cells, up to which cells merge
depth: 4 # of the quadtree
