results: results
tracking_uri: null # read the runs of this MLflow store instead
output: null # leaderboard under results
overwrite: false # true replaces files that were changed, or that no earlier build wrote, too
plots: [svg] # formats beside PNG: svg, pdf
within: null # seconds; name the best method that tests in that time, and build nothing
