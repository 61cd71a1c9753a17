name: views
about: hybrid_net's accuracy against time, as it labels fewer of the photos
jobs:
  - method=facade_net,hybrid_net
  - method=hybrid_net method.sources.photos.projection.views=0.5,0.25,0.12
