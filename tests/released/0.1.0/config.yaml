data:
  path: rows.csv
  weight: w
  image_shape: [2, 2]
  groups: {pair: {columns: [c, d], scale: whiten}}
train: {nodes: 8}
refine: {nodes: [4]}
