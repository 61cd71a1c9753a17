name: lod2
about: closed buildings with roof planes from classified airborne LiDAR; for task=buildings, and for predict
_target_: urbanbench.methods.buildings.reconstruction.BuildingReconstruction
roofs: # a cost of 1 is a square metre of roof that lies a metre off its points
  _target_: urbanbench.methods.buildings.roofs.RoofSettings
  face_cost: 0.2 # a higher one gives fewer faces
  step_cost: 0.012 # of a metre of step between two faces; a high one costs more
  regularity: 1.0 # how far planes may move to share directions and slopes; 0 is not at all
