name: buildings
about: your own classified airborne LiDAR and footprints; for task=buildings
_target_: urbanbench.datasets.buildings.SurveyedBuildings
lidar: null # a file, a folder or a glob, with the classes 2 and 6, in metres
footprints: null # a file of polygons
footprint_layer: null # its layer, if it has several
wireframes: null # a folder of OBJ files with the true roofs' edges
crs: null
with_footprints: true # false keeps them from the method
held_back: 0.0 # the share of the returns that the method does not get
seed: 0
part: all # or east: only the footprints in that half
tuned_on_west: false # true makes the western half the side for split=validation
root: null
