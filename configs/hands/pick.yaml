# H-ISOSOM for the gesture "pick". docs/hands.md has the commands that make the data.
run_dir: ../../runs/hands/pick
data:
  path: ../../runs/hands/pick.parquet
  holdout: 0 # every row has 30 near-copies, so held-out rows would prove nothing
  groups:
    features: {columns: [hu1, hu2, hu3, hu4, hu5, hu6, hu7], scale: whiten}
    view: {columns: [view_x, view_y, view_z], weight: 10}
graph: {n_neighbors: 200} # enough to reach past a view's own 31 roll copies
train: {nodes: 30, lli_neighbors: 3}
refine: {nodes: [20]}
