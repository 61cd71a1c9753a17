name: synthcity_buildings
about: a generated city's buildings, with their true model; for task=buildings
redistributable: true
_target_: urbanbench.datasets.synthetic.city.buildings.ModelledBuildings
with_footprints: true # false keeps them from the method
held_back: 0.0 # the share of the returns that the method does not get
seed: 0 # of those
city:
  _target_: urbanbench.datasets.synthetic.city.dataset.GeneratedCity
  size: 200.0 # metres
  seed: 0
  sensors:
    _target_: urbanbench.datasets.synthetic.city.sensors.Sensors
    density: 10.0 # returns a square metre
    lidar_noise: 0.04
    photos: 0
