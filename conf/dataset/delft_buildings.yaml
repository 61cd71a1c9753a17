defaults:
  - buildings
  - _self_

name: delft_buildings
about: Delft's airborne LiDAR with its footprints; for task=buildings
folder: delft_ahn3
title: Delft buildings
source: The files are in example_data/ahn3 and example_data/bgt of https://github.com/tudelft3d/3dfier.
lidar: ahn3_cropped_*.laz
footprints: bgt_pand.sqlite
crs: EPSG:28992
tuned_on_west: true
