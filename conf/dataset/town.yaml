name: town
about: generated airborne surveys of towns and country on hills, with several returns a pulse; needs no download
redistributable: true
_target_: urbanbench.datasets.synthetic.town.dataset.Town
size: 200 # metres, of each survey
density: 4 # pulses a square metre
slope: null # the hills' root mean square; by default each survey draws its own
strip_offset: 0.05 # metres between the heights of overlapping strips
noise: 0.03 # metres
outliers: 0.0005 # the share of points that lie under the ground or far over it
surveys: 3 # on each side
seed: 0
