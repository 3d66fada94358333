# GHSOM (Dittenbach, Merkl and Rauber). The thresholds are so low that the node limits end its
# growth, which makes it as large as the system beside it.
run_dir: ../../runs/ghsom
data:
  generate: {name: roll_a, n_samples: 100000}
embed: {method: none}
train: {nodes: 64, algorithm: ghsom, tau1: 0.05, tau2: 0.01}
refine: {budget: [2211]}
