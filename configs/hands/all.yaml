# H-ISOSOM for all 15 gestures in one model. docs/hands.md has the commands that make the data.
run_dir: ../../runs/hands/all
data:
  path: ../../runs/hands/all.parquet
  holdout: 0 # every row has 30 near-copies, so held-out rows would prove nothing
  groups:
    features: {columns: [hu1, hu2, hu3, hu4, hu5, hu6, hu7], scale: whiten}
    view: {columns: [view_x, view_y, view_z], weight: 3}
graph: {n_neighbors: 100} # enough to reach past a view's own 31 roll copies
train: {nodes: 60}
refine: {nodes: [160]} # with many more nodes than directions, near-copies fill the best matches
