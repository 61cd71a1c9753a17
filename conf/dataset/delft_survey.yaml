defaults:
  - survey
  - _self_

name: delft_survey
about: Delft's airborne LiDAR with its map polygons; for task=geometry
folder: delft_ahn3
title: Delft AHN3
source: The files are in example_data/ahn3 and example_data/bgt of https://github.com/tudelft3d/3dfier.
train: ahn3_cropped_1.laz
test: ahn3_cropped_2.laz
crs: EPSG:28992
held_back: 0.8 # which leaves about as many returns as the simulated scans have
tags:
  ground: [bgt_onbegroeidterreindeel.sqlite, bgt_begroeidterreindeel.sqlite]
  water: [bgt_waterdeel.sqlite]
  road: [bgt_wegdeel.sqlite]
  building: [bgt_pand.sqlite]
surfaces: # class 1 mixes cars with the insides of trees, which lie on no surface
  ground: [2, 9]
  roof: [6]
  road: [26]
