"""Files: the data that users bring, the tables that they get, our artifacts and the model file."""
