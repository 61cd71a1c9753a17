defaults:
  - files
  - _self_

name: australia
folder: airborne_sites/australia
about: one house beside trees, from the air; it has no training side
title: Australian house
source: The file is in the data folder of https://github.com/CGAL/LAStools, at commit 0026f00.
test: house.laz
classes:
  other: [1]
  ground: [2]
  vegetation: [5, 4]
  building: [6]
