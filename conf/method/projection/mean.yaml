about: each point takes the mean probabilities of the photos that see it
_target_: urbanbench.methods.images.projection.Projection
combine: mean
fill: true # a point that no photo sees takes after the nearest seen one
sharpen: 1.0 # the say of a photo's own probabilities when a hybrid labels it; the paper gives them none
views: 1.0 # the share of the photos that are labelled, chosen to cover the points
visibility:
  _target_: urbanbench.methods.images.sight.Visibility
  distortion: true
  facing: true
  occlusion: true
