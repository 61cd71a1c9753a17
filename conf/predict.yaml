defaults:
  - info
  - splitter: semantic
  - rules: none # or the model's own, if it was trained with some
  - rules@default_rules: 3dwr # for a building model, where there are no others
  - _self_

model: urbanbench.model
input: null
output: null # a cloud (.las, .laz, .ply) or a building model (.glb, .city.json, .csv)
overwrite: false # true replaces a file that is not an earlier prediction, too
up: z
metres_per_unit: null # what the CRS says, or else 1
colour_bits: null # judged from the values
trust: [] # outside classes that the model may use
threads: null
device: auto
builder:
  _target_: urbanbench.methods.facades.export.Builder
