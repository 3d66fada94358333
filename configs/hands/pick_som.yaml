# The paper's SOM rival for "pick": one plain map of the same size as the paper's.
run_dir: ../../runs/hands/pick_som
data:
  path: ../../runs/hands/pick.parquet
  holdout: 0 # every row has 30 near-copies, so held-out rows would prove nothing
  groups:
    features: {columns: [hu1, hu2, hu3, hu4, hu5, hu6, hu7], scale: whiten}
    view: {columns: [view_x, view_y, view_z], weight: 10}
embed: {method: none}
train: {nodes: 3577, polish: false}
refine: {nodes: []}
