name: saar_cities
about: saar and its two baselines, by city
report: urbanbench.leaderboard.reports.saar.cities
jobs:
  - dataset=synthcity_toy2,synthcity_city1,synthcity_city3 task=geometry method=saar,no_semantics,dual_contouring
