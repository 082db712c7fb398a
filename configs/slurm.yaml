# msi-screen run ARCHIVE --out RUN --config slurm.yaml
# The nodes must see the slides, the run folder, the working directory and this installation
# at the same paths.
pictures: on_demand
cluster:
  kind: slurm
  jobs: 50
  options: # as dask-jobqueue's SLURMCluster takes them
    queue: cpu
    cores: 8
    processes: 1 # one Dask worker a job; it scores as many slides at once as it has cores
    memory: 8GB
    walltime: "04:00:00"
    # Workers retire before their wall time, and new jobs take their place.
    worker_extra_args: [--lifetime, 225m, --lifetime-stagger, 10m]
