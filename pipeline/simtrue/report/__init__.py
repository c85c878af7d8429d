"""One HTML file that works offline and inside the MLflow UI."""
