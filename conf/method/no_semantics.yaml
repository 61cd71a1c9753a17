name: no_semantics
about: saar's fusion of LiDAR, photos and GPS, with plain smoothing for its prior; for task=geometry
_target_: urbanbench.methods.surfaces.saar.Saar
photos: true # each is used only if the scene has it
gps: true
spacing: 1.0 # metres between vertices, or more if the returns are sparser
rounds: 15
photo_weight: 1.2
smoothness: 2.7 # the cost of a bend, for each radian and metre of edge
flat: 1.2 # degrees; below this, a bend's cost is quadratic
sharp: 30.0 # degrees; above this, it hardly grows
