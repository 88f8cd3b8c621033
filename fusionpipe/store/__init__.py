"""What is kept on disk: feature stores and results."""
