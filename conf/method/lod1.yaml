name: lod1
about: flat-topped buildings from classified airborne LiDAR; for task=buildings, and for predict
_target_: urbanbench.methods.buildings.reconstruction.BuildingReconstruction
