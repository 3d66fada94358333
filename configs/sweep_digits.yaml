# A plain SOM against ISOSOM on the digits, in one and two levels, with three seeds: 12 runs.
#   hisosom -c configs/sweep_digits.yaml sweep
run_dir: ../runs/sweep_digits
data:
  path: ../data/digits.csv
train: {nodes: 64}
sweep:
  cases:
    som: {embed.method: none}
    isosom: {}
  refine.nodes: [[], [7]]
  seed: [0, 1, 2]
