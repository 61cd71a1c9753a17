defaults:
  - _self_
  - dataset: null # by default, one of those below
  - method: lgbm
  - splitter: semantic
  - rules: none

dataset: null
streets:
  _target_: urbanbench.datasets.synthetic.street.dataset.Street
  points: 6000
cities:
  _target_: urbanbench.datasets.synthetic.city.dataset.GeneratedCity
  size: 40
roofs:
  _target_: urbanbench.datasets.synthetic.city.buildings.ModelledBuildings
  city:
    _target_: urbanbench.datasets.synthetic.city.dataset.GeneratedCity
    size: 100
    sensors:
      _target_: urbanbench.datasets.synthetic.city.sensors.Sensors
      photos: 0
