training:
  _target_: urbanbench.methods.neural.training.Training
  members: 1 # networks, trained alike, whose scores are averaged
  steps: 500 # for each
  batch: 4 # crops
  rate: 0.004
  decay: 0.3
  balance: 0.3 # between the classes' own frequencies (0) and a uniform prior (1)
