# Progressive track only: the paper added prompt switching, and that code is not public.
system:
  name: OmniForcing
  paradigm: native joint
  chunks: {first: 25, next: 24, fps: 24}
  recipe:
    kind: command
    checkout:  # FILL IN: your clone of github.com/OmniForcing/OmniForcing (checked at 50a271f)
    python:  # FILL IN: the interpreter of its environment
    paths:
      base:  # FILL IN: ltx-2-19b-dev.safetensors
      gemma:  # FILL IN: the folder gemma-3-12b-it-qat-q4_0-unquantized
      generator:  # FILL IN: omniforcing_ltx2_5s_causal.safetensors.index.json
    warning: >-
      its public code keeps the whole clip in its KV cache, an estimated 163 GB of GPU memory at 180 s,
      so it cannot reach 180 s on an 80 GB GPU; its released weights were trained on 5 s
    launch:
      arguments: [
        LTX-2/packages/ltx-distillation/scripts/omniforcing_causal_inference.py,
        --base-checkpoint, "{base}",
        --gemma-path, "{gemma}",
        --generator-ckpt, "{generator}",
        --prompt-file, "{prompt_file}",
        --output-dir, "{output_folder}",
        --num-frames, "{frames}",
        --seed, "{seed}",
      ]
      prompt_file: lines
      output: sample_000.mp4
      timing:
        start: '^\[infer\] sample_000'
