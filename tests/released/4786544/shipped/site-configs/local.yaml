format: 1
description: This machine, without Slurm
scheduler: local
network:
  compute_nodes: open
scheduling:
  method: crontab
