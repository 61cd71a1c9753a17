name: saar_ablation
about: saar by number of clusters, orientation model and modalities
report: urbanbench.leaderboard.reports.saar.ablation
each: >-
  dataset=synthcity_toy2 task=geometry task.export=false method=saar
  method.prior.orientation=manhattan,tangent method.prior.clusters=4,11,24
jobs:
  - ${..each} method.photos=false method.gps=false method.tags=false
  - ${..each} method.gps=false method.tags=false
  - ${..each} method.tags=false
  - ${..each}
