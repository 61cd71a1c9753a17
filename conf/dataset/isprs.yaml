defaults:
  - files
  - _self_

name: isprs
folder: isprs_filter_test
about: the 15 samples of the ISPRS filter test, for task=ground; it has no training side
title: ISPRS filter test
source: The samp*-utm.laz files are in the folder isprs of https://github.com/PDAL/data.
test: "samp*.la[sz]"
classes:
  ground: [2]
  object: [1, 0, 3, 4, 5, 6, 7, 9, 17, 18] # the files have only 0; the rest is for the labels that `score` reads
