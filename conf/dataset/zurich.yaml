defaults:
  - files
  - _self_

name: zurich
folder: airborne_sites/zurich
about: a dense airborne tile of Zurich, with overlapping strips; it has no training side
title: Zurich
source: The file is in the data folder of https://github.com/CGAL/LAStools, at commit 526f261.
test: zurich.laz
classes:
  ground: [2]
  vegetation: [5, 4]
  building: [6]
ignore: [3, 7, 12, 17] # grass, which the survey leaves open; noise, overlap and bridges
