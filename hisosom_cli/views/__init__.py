"""Everything that is drawn. The modules here serve both `plots` and `report`."""
