"""What a trained model can answer: matches, completed rows, coordinates and metrics."""
