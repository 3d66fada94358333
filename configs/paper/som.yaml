# Kohonen's SOM: no embedding and no polish. A smaller radius is more accurate and less ordered.
run_dir: ../../runs/som
data:
  generate: {name: roll_a, n_samples: 10000}
embed: {method: none}
train: {nodes: 290, polish: false, radius: 1}
refine: {nodes: []}
