defaults:
  - _self_
  - dataset: street
  - method: lgbm
  - splitter: semantic
  - rules: none

model: urbanbench.model
overwrite: false # true replaces a file that is not a model, too
seed: 0
threads: null
device: auto
