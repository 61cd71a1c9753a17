name: saar_noise
about: the error of saar and its baselines against sensor noise
report: urbanbench.leaderboard.reports.saar.noise
each: dataset=synthcity_toy2 task=geometry task.export=false
jobs:
  - ${..each} dataset.sensors.lidar_noise=0.05,0.15,0.3,0.5 method=saar,no_semantics,dual_contouring
  - ${..each} dataset.sensors.position_noise=0.2,3.0 method=saar,no_semantics
  - ${..each} dataset.sensors.tags_wrong=0.0,0.5 method=saar
