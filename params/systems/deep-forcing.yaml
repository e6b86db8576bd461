# Progressive track only: the paper added prompt switching, and that code is not public.
# It runs Self-Forcing's weights (gdhe17/Self-Forcing on Hugging Face).
system:
  name: Deep Forcing
  paradigm: cascaded
  chunks: {first: 9, next: 12, fps: 16}
  recipe:
    kind: command
    checkout:  # FILL IN: your clone of github.com/cvlab-kaist/DeepForcing
    python:  # FILL IN: the interpreter of its environment
    paths:  # from the checkout
      checkpoint: checkpoints/self_forcing_dmd.pt
    foley: hunyuanvideo-foley  # its paths are in that file; null leaves the videos silent
    warning: its flags were checked against repositories derived from it, not against the original
    latents_per_chunk: 3
    max_duration_s: 255  # the position table holds 1,024 latents
    launch:
      arguments: [
        inference.py,
        --config_path, configs/self_forcing_dmd/self_forcing_dmd_sink10.yaml,
        --checkpoint_path, "{checkpoint}",
        --data_path, "{prompt_file}",
        --output_folder, "{output_folder}",
        --num_output_frames, "{latents}",
        --seed, "{seed}",
        --save_with_index, --use_ema,
      ]
      prompt_file: lines
      output: 0-0_ema.mp4
      timing:
        start: "^Number of prompts:"
        first_chunk: "^current_timestep:"
        first_chunk_count: 5  # a chunk takes four steps
