"""Plain text, whose cells have no types: delimited tables, SOM_PAK, ESOM and libsvm."""
