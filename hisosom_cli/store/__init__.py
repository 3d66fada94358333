"""Files: the data that users bring, our artifacts and the run folder."""
