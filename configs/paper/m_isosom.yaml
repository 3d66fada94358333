# M-ISOSOM as published. `algorithm: online` trains sample by sample, as the paper does.
run_dir: ../../runs/m_isosom
data:
  generate: {name: roll_a, n_samples: 10000}
train: {nodes: 290, algorithm: batch, polish: false, radius: 1}
refine: {nodes: []}
