defaults:
  - run
  - _self_

predictions: null # a folder of label images, files of per-point labels, or CityJSON
name: null # as shown on the leaderboard
train_s: null # the seconds that the other software took to train, if known
test_s: null # and to predict
