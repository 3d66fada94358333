"""JSON and spreadsheets, whose cells have a type each but whose columns have none."""
