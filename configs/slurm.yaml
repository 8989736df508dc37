# On a login node:  wsiseg segment /shared/slides --config configs/slurm.yaml --out /shared/results
model: colon
jobqueue:
  kind: slurm  # or pbs, sge, lsf, htcondor, oar, moab
  jobs: 8
  options:  # as dask-jobqueue names them
    cores: 16
    memory: 24GB
    walltime: "08:00:00"
    queue: normal
