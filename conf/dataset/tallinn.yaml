defaults:
  - buildings
  - _self_

name: tallinn
about: twenty roofs of Building3D's demo set, with their wireframes and no ground; for task=buildings
folder: tallinn_roofs
title: Tallinn roofs
source: It is made from datasets/demo_dataset of https://github.com/cansdev/building3d-dataloader, as docs/buildings.md says.
lidar: roofs.laz
footprints: outlines.geojson
wireframes: wireframes
