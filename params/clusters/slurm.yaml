# streamav score ... --cluster params/clusters/slurm.yaml
# The videos, --out, --cache and this environment must be on storage that the nodes share.
executor: slurm
shards: 8
slurm:  # any setting of submitit's SlurmExecutor, such as partition, account or constraint
  gpus_per_node: 1
  cpus_per_task: 8
  mem: 32G
  time: 240  # minutes; a shard that runs out, or is preempted, is requeued and resumes
