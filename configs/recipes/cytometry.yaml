# Cell populations and their shares in each sample. Copy this file to where samples/ is.
run_dir: runs/cytometry
data:
  path: samples/*.fcs                       # or CSV files, one for each sample
  columns: [CD3, CD4, CD8, CD19]            # the markers that define populations; no scatter
  compensate: true                          # false for mass cytometry, CSV, or if already done
  transform: arcsinh                        # none if already done
  cofactor: 150                             # 5 for mass cytometry
  scale: none                               # dim markers should count for less
refine: {nodes: []}                         # clusters need only the root map
cluster: {k: 10}
