# The paper's Table 5, first column: a million rows in three levels.
run_dir: ../runs/roll_1m
data:
  generate: {name: roll_a, n_samples: 1000000}
train: {nodes: 156}
refine: {nodes: [250, 24]}
