# Strange rows of a table. Copy this file to where readings.csv is.
run_dir: runs/anomalies
data:
  path: readings.csv
  scale: standard       # every column can be the odd one, whatever its unit
refine: {nodes: []}     # scores need only the root map
