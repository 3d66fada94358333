# The paper's GHSOM rival for "pick". tau2 is low, so that it grows to thousands of units.
run_dir: ../../runs/hands/pick_ghsom
data:
  path: ../../runs/hands/pick.parquet
  holdout: 0 # every row has 30 near-copies, so held-out rows would prove nothing
  groups:
    features: {columns: [hu1, hu2, hu3, hu4, hu5, hu6, hu7], scale: whiten}
    view: {columns: [view_x, view_y, view_z], weight: 10}
train: {algorithm: ghsom, tau1: 0.3, tau2: 0.001, nodes: 1000}
refine: {nodes: [1000, 1000, 1000, 1000, 1000]} # so that only the thresholds end its growth
