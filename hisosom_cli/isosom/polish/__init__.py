"""Steps in the input space that bring a map near the accuracy of k-means. The paper has none."""
