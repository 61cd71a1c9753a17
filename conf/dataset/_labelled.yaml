label: null # the field with the labels; found by its name
classes: null # {name: [codes]}, or a YAML file of that; by default, one class for each code
ignore: null # codes that mean unlabelled; by default negative ones, and 0 in a classification
up: z
metres_per_unit: null # of all three axes, in place of what the CRS says; without a CRS, 1
crs: null # in place of the files' own
columns: null # names for the columns of text files
colour_bits: null # judged from the values
fold: 0 # the part held out when the split is by space
folds: 4
redistributable: false # true lets the site show its points and pictures
