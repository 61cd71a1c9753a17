defaults:
  - _self_
  - dataset: street
  - method: lgbm
  - splitter: semantic
  - rules: none

model: urbanbench.model
overwrite: false # true replaces any file, not only an unchanged model of the same dataset
seed: 0
threads: null
device: auto
