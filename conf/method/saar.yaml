defaults:
  - no_semantics
  - _self_

name: saar
about: semantically-aware aerial reconstruction (Cabezas et al. 2015); for task=geometry
tags: true
photo_weight: 3.0
smoothness: 4.0
flat: 3.0
sharp: 75.0
prior:
  _target_: urbanbench.methods.surfaces.structure.Prior
  clusters: 11
  orientation: manhattan # or tangent
  sweeps: 3 # of the Gibbs sampler, between two geometry updates
  weight: 0.4 # of a square metre's orientation
  least_spread: 2.0 # degrees
