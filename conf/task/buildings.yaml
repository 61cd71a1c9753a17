name: buildings
about: build closed LoD2 buildings from classified airborne LiDAR, with or without footprints
_target_: urbanbench.benchmark.tasks.buildings.BuildingsTask
export: true # write the CityJSON beside the record
