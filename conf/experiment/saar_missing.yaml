name: saar_missing
about: the colour of unseen triangles, as photos get fewer
report: urbanbench.leaderboard.reports.saar.missing
jobs:
  - dataset=synthcity_toy2 task=geometry dataset.sensors.photos=1,2,4 method=saar,no_semantics
