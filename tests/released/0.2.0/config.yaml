data:
  path: rows.csv
  categorical: kind
  missing: [-999]
  groups: {amount: {columns: [b], transform: log1p}}
train: {nodes: 8}
refine: {nodes: [4]}
cluster: {k: 3}
