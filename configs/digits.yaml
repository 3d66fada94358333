# Handwritten digits, 8 x 8 pixels each, in two levels.
run_dir: ../runs/digits
data:
  path: ../data/digits.csv
  image_shape: [8, 8]
train: {nodes: 64}
refine: {nodes: [7]}
