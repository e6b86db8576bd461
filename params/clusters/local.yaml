# streamav score ... --cluster params/clusters/local.yaml
executor: local
shards: 2
gpus: []  # such as [0, 1], dealt to the shards in turn; with none, the shards use the CPU
