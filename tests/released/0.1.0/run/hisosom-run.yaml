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
  weight: w
  scale: none
  groups:
    pair:
      columns:
      - c
      - d
      scale: whiten
      weight: 1.0
  holdout: 0.1
  image_shape:
  - 2
  - 2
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
dask:
  scheduler: threads
  workers: auto
  wait: 600.0
  host: null
  jobqueue: {}
