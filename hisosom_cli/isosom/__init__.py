"""One map: arrays in, arrays out."""
