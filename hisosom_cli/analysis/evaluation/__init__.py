"""What `eval` measures: each level's error and order, and how good the answers are."""
