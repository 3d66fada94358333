"""One map: its graph, embedding, SOM and polish. Functions here take arrays and return arrays."""
