# H-ISOSOM as published, in two levels of the size in its Table 3.
run_dir: ../../runs/h_isosom
data:
  generate: {name: roll_a, n_samples: 100000}
train: {nodes: 64, lattice: rect, polish: false, radius: 1}
refine: {budget: [2211]}
