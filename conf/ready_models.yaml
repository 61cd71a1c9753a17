# The models that ship with urbanbench: `predict model=NAME` applies one, and `list models` shows them.
# Scores are in percent, on the dataset's test side; miou is the mean intersection over union.

- name: street
  file: street.model
  about: labels the facades in a coloured cloud that is in metres
  classes: [window, wall, balcony, door, roof, sky, shop]
  training_data: 60 generated streets, and no real one
  licence: Apache-2.0
  scores:
    - {dataset: ruemonge, metric: miou, value: 47.2}

- name: airborne
  file: airborne.model
  about: classifies airborne LiDAR of any country and density, in ASPRS codes
  classes: [other, ground, low vegetation, medium vegetation, high vegetation, building, noise]
  broader:
    low vegetation: [vegetation, other]
    medium vegetation: [vegetation, other]
    high vegetation: [vegetation, other]
    noise: [low noise, other]
  training_data: IGN LiDAR HD, AHN3 and generated towns
  licence: Apache-2.0, with credit to IGN (France) and AHN (the Netherlands) for their surveys
  scores:
    - {dataset: zurich, metric: miou, value: 95.6}
    - {dataset: slovenia, metric: miou, value: 85.7}
    - {dataset: australia, metric: miou, value: 75.8}
    - {dataset: france_sparse, metric: miou, value: 71.2}
