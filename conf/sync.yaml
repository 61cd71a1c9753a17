results: results
tracking_uri: null # mlflow.db under results
