name: saar_missing
about: the colour of unseen triangles, as photos get fewer
report: urbanbench.leaderboard.reports.saar.missing
# A lone photo cannot be aligned, so the poses are exact.
exact: dataset.sensors.position_noise=0 dataset.sensors.rotation_noise=0 dataset.sensors.gps_noise=null
jobs:
  - ${..exact} dataset=synthcity_toy2 task=geometry dataset.sensors.photos=1,2,4 method=saar,no_semantics
