# All that Hydra's launchers see of a job.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

job: 0
hydra:
  output_subdir: null
  sweep:
    subdir: .
  job:
    chdir: false
