"""`report`: one HTML page in which to explore a model. It needs no matplotlib."""
