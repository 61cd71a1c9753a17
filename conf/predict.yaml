defaults:
  - info
  - _self_
  - method: null # one that needs no training, such as ground, lod2 or saar, in place of a model
  - splitter: semantic
  - rules: none # or the model's own, if it was trained with some
  - rules@default_rules: 3dwr # for a building model, where there are no others

model: null # a file, or a ready model: airborne or street. By default urbanbench.model; for a raster, none
input: null # a cloud or a workspace; or a folder or glob of clouds, with a folder as the output if it is labelled
output: null # a cloud (.las, .laz, .ply) or a building model (.glb, .city.json, .city.jsonl, .csv); a surface (.glb, .ply); a raster (.tif)
raster: null # for a .tif: dtm (the default), dsm or ndsm. With no model, the files' own classes say what is ground
cell: 0.5 # of a raster, in metres
footprints: null # for method=lod2 or lod1: a file of polygons. Without one, outlines are traced from the points
footprint_layer: null # its layer, if it has several
footprint_id: null # its field that names the buildings; by default one called id or the like, else their numbers
outlines: null # a .gpkg or .geojson file for the buildings' outlines
report: true # for a folder: a page with each file's picture and figures, in its subfolder report
overwrite: false # true replaces a file that we did not write, or that was changed since
up: null # z; it must be stated if the model's training data had another, and the input has no CRS
metres_per_unit: null # of all three axes, in place of what the CRS says; without a CRS, 1
colour_bits: null # judged from the values
cameras: null # a reconstruction in the input's coordinates, for its photos
tags: {} # map files by kind: osm, or polygons of building, ground, road, vegetation or water
method: null
trust: [] # outside classes that the model may use
tile_points: null # larger clouds are labelled in tiles of this size; 3 million, or fewer if memory is short
margin_points: null # the most in a tile's margin, whose outer part is thinned to fit; likewise
ray: null # "local", or the address of a cluster, spreads the tiles over Ray
threads: null
device: auto
