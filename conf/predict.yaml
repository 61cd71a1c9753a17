defaults:
  - info
  - _self_
  - method: null # one that needs no training, such as saar, in place of a model
  - splitter: semantic
  - rules: none # or the model's own, if it was trained with some
  - rules@default_rules: 3dwr # for a building model, where there are no others

model: urbanbench.model # or street, the ready model for facades
input: null
output: null # a cloud (.las, .laz, .ply) or a building model (.glb, .city.json, .csv); a surface (.glb, .ply)
overwrite: false # true replaces a file that is not an earlier prediction, too
up: z
metres_per_unit: null # what the CRS says, or else 1
colour_bits: null # judged from the values
crs: null # if the input names none
cameras: null # a reconstruction in the input's coordinates, for its photos
tags: {} # map files by kind: osm, or polygons of building, ground, road, vegetation or water
method: null
trust: [] # outside classes that the model may use
threads: null
device: auto
builder:
  _target_: urbanbench.methods.facades.export.Builder
