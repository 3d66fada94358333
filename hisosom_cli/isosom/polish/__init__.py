"""What the paper lacks: steps in the input space that give a map the accuracy of k-means."""
