"""The commands that stream a file through a model."""
