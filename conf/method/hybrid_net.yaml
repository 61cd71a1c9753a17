defaults:
  - /method@sources.points: facade_net
  - /method@sources.photos: dino
  - projection: mean
  - smoothing: none
  - _self_

name: hybrid_net
about: facade_net and dino, fused on the cloud and carried back into the photos; extra deep
_target_: urbanbench.methods.fusion.Fusion
weights: # by source; or "fit", on a part of the training side
  points: 0.25
  photos: 0.75
temper: true # photos weigh less, the worse their true labels tell those of the training points
projection:
  sharpen: 0.3
