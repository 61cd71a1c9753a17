defaults:
  - no_semantics
  - _self_

name: saar
about: semantically-aware aerial reconstruction (Cabezas et al. 2015); for task=geometry
tags: true
prior:
  _target_: urbanbench.methods.surfaces.structure.Prior
  clusters: 11
  orientation: manhattan # or tangent
  sweeps: 3 # of the Gibbs sampler, between two geometry updates
  weight: 1.0 # of a square metre's orientation
  least_spread: 2.0 # degrees
  creases: 0.2 # the smoothing that is left where two directions meet
