"""netCDF 3 and 4, read with the netCDF4 library and by the CF conventions."""
