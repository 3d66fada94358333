seed: 0
data:
  path:
  - /srv/example/rows.csv
  generate: null
  key: []
  header: auto
  transpose: false
  delimiter: null
  decimal: null
  columns: []
  exclude: []
  label: auto
  id: auto
  weight: null
  missing: auto
  categorical: []
  compensate: false
  latitude_weight: false
  transform: none
  cofactor: 5.0
  metric: euclidean
  reduce: auto
  scale: auto
  groups: {}
  holdout: auto
  image_shape: []
graph:
  n_neighbors: 10
  max_samples: auto
embed:
  method: isomap
  dim: auto
  landmarks: auto
train:
  algorithm: batch
  lattice: hex
  epochs: auto
  radius: auto
  inverse: lli
  lli_neighbors: 12
  polish: true
  rows_per_node: auto
  tau1: 0.3
  tau2: 0.03
  nodes: 8
  shape: null
  start: null
refine:
  nodes:
  - 4
  budget: []
  target_snr: null
  target_mqe: null
  min_samples: auto
  graph: {}
  embed: {}
  train: {}
cluster:
  k: 3
  method: auto
dask:
  scheduler: threads
  workers: auto
  wait: 600.0
  host: null
  jobqueue: {}
