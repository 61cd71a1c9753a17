defaults:
  - synthcity_toy2
  - _self_

name: synthcity_city3
about: a generated city, 340 m square; for task=geometry
size: 340.0
