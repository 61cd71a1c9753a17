defaults:
  - street
  - _self_

name: street_tuned
about: the ready model's generated streets together with your own labelled facades, however few
facades: null
