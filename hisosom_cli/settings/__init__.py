"""An experiment's settings: their schema, and how files and options add up to them."""
