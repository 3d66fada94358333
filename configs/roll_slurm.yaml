# A million rows in three levels, with the workers as Slurm jobs (docs/batch.md).
#   hisosom -c configs/roll_slurm.yaml run
run_dir: ../runs/roll_slurm   # the workers must see it under the same path
data:
  generate: {name: roll_a, n_samples: 1000000}
train: {nodes: 156}
refine: {nodes: [250, 24]}
dask:
  scheduler: slurm
  workers: 2          # jobs
  wait: 1800          # seconds without any worker, time in the queue included
  jobqueue:           # each job's options, by dask-jobqueue's names
    cores: 1
    memory: 2GB
    walltime: 01:00:00
    # queue: compute
    # account: my_project
    # interface: ib0
    # job_script_prologue: [module load python]
