"""Having cron or Slurm's scrontab run `hpcbuild sync`."""
