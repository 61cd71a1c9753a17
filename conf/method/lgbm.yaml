defaults:
  - _self_
  - classifier: lightgbm
  - smoothing: none

name: lgbm
about: LightGBM on context features in each facade's own frame, or from above; the fast default
_target_: urbanbench.methods.pointwise.PointClassifier
samples: 80000 # training points
balance: 0.75 # between the classes' own frequencies (0) and a uniform prior (1)
fallback_samples: 30000 # from above: for a second classifier, which labels far sparser or noisier scans; 0 has none
features:
  _target_: urbanbench.methods.features.context.Context
  view: auto # front if the training points lie mostly on walls, else above
  colour: true
