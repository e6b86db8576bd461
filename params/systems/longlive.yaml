# Check out the branch v1.0: main is LongLive 2.0, another model. Its log shows no first chunk.
system:
  name: LongLive
  paradigm: cascaded
  chunks: {first: 9, next: 12, fps: 16}
  recipe:
    kind: command
    checkout:  # FILL IN: your clone of github.com/NVlabs/LongLive, branch v1.0 (checked at e52d9ef)
    python:  # FILL IN: the interpreter of its environment
    paths:  # from the checkout
      generator: longlive_models/models/longlive_base.pt
      lora: longlive_models/models/lora.pt
    foley: hunyuanvideo-foley  # its paths are in that file; null leaves the videos silent
    latents_per_chunk: 3
    max_duration_s: 255  # the position table holds 1,024 latents
    launch:
      arguments: [inference.py, --config_path, "{config}"]
      config: configs/longlive_inference.yaml
      config_keys:
        data_path: "{prompt_file}"
        output_folder: "{output_folder}"
        num_output_frames: "{latents}"
        seed: "{seed}"
        num_samples: 1
        save_with_index: true
        generator_ckpt: "{generator}"
        lora_ckpt: "{lora}"
      prompt_file: lines
      output: rank0-0-0_lora.mp4
      timing:
        start: "^Number of prompts:"
    interactive:
      arguments: [interactive_inference.py, --config_path, "{config}"]
      config: configs/longlive_interactive_inference.yaml
      config_keys:
        switch_frame_indices: "{switch_latents}"
      prompt_file: jsonl
      timing:
        start: "^Number of prompt lines:"
