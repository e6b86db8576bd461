# Foley's settings, which every cascade shares. On its own, this file adds sound to silent videos:
# set `name` to the system that made them, and give them as `videos` or with --videos.
system:
  name: HunyuanVideo-Foley
  paradigm: cascaded
  recipe:
    kind: existing
    videos:
    foley:
      checkout:  # FILL IN: your clone of github.com/Tencent-Hunyuan/HunyuanVideo-Foley (checked at df7b005)
      python:  # FILL IN: the interpreter of its environment
      paths:
        weights:  # FILL IN: your download of tencent/HunyuanVideo-Foley
      piece_s: 10  # at most 15
      arguments: []  # for a smaller GPU: [--model_size, xl, --enable_offload]
