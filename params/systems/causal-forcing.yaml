# Causal-Forcing's chunk-wise weights (zhuhz22/Causal-Forcing on Hugging Face) under Infinity-RoPE,
# on both tracks: its own code does not switch prompts.
system:
  name: Causal-Forcing
  paradigm: cascaded
  chunks: {first: 9, next: 12, fps: 16}
  recipe:
    kind: command
    checkout:  # FILL IN: your clone of github.com/yesiltepe-hidir/infinity-rope (checked at 63d7b84)
    python:  # FILL IN: the interpreter of its environment
    paths:  # from the checkout
      checkpoint: checkpoints/chunkwise/causal_forcing.pt
    foley: hunyuanvideo-foley  # its paths are in that file; null leaves the videos silent
    latents_per_chunk: 3
    launch:
      arguments: [
        inference.py,
        --config_path, configs/self_forcing_dmd.yaml,
        --checkpoint_path, "{checkpoint}",
        --data_path, "{prompt_file}",
        --output_folder, "{output_folder}",
        --seed, "{seed}",
        --save_with_index,
      ]
      prompt_file: infinity-rope  # its duration tags set the length
      output: "0-{seed}_regular.mp4"
      timing:
        start: "^Number of prompts:"
        first_chunk: "^current_timestep:"
        first_chunk_count: 5  # a chunk takes four steps
