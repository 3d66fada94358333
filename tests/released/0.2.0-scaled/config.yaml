data: {path: rows.csv}
train: {nodes: 8}
refine: {nodes: [4]}
cluster: {k: 3}
