"""What is written to disk or to MLflow."""
