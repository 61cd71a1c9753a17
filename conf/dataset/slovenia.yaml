defaults:
  - files
  - _self_

name: slovenia
folder: airborne_sites/slovenia
about: two airborne tiles of a Slovenian valley, with a village, fields and sheds; it has no training side
title: Slovenia
source: >-
  They are two 250 m squares, named by their south-west corners, of tile TM_511_122 in
  https://github.com/gobica/slovenian-landscape-data-extraction.
test: [si_511500_122250.laz, si_511750_122750.laz]
classes:
  ground: [2]
  vegetation: [5, 4]
  building: [6]
ignore: [0, 1, 3, 7] # never classified, below the ground, grass and noise
