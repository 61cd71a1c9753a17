defaults:
  - synthcity_toy2
  - _self_

name: synthcity_city1
about: a generated city, 170 m square; for task=geometry
size: 170.0
