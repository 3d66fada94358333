# Twelve weather patterns from daily fields. Copy this file to where fields.nc is.
run_dir: runs/weather
data:
  path: fields.nc           # or several files, as in msl_*.nc
  # key: msl                # the variable, if the file has several
  latitude_weight: true     # each grid cell counts by its area
  scale: none
  holdout: 0                # train on every day
train: {shape: 3x4, lattice: rect}
refine: {nodes: []}
