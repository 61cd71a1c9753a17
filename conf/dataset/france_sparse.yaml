defaults:
  - files
  - _self_

name: france_sparse
folder: airborne_sites/france_sparse
about: a square kilometre of a French town, thinned to 0.3 points a square metre; it has no training side
title: IGN thinned coastal town
source: The tile is in test/data/decimated_laz of https://github.com/IGNF/ign-pdal-tools, at commit 309bfa0.
test: "*_0382_6565_*.laz"
classes:
  other: [1]
  ground: [2]
  vegetation: [5, 4]
  building: [6]
ignore: [3, 9, 17, 65, 67] # grass, water, bridges, artefacts and doubtful buildings
