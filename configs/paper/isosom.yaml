# The earlier ISOSOM: each node goes back to the input space as its nearest sample.
run_dir: ../../runs/isosom
data:
  generate: {name: roll_a, n_samples: 10000}
train: {nodes: 290, inverse: nearest, polish: false, radius: 1}
refine: {nodes: []}
