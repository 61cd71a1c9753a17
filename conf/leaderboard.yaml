results: results
tracking_uri: null # read the runs of this MLflow store instead
output: null # leaderboard under results
plots: [svg] # formats beside PNG: svg, pdf
within: null # seconds; name the best method that tests in that time, and build nothing
