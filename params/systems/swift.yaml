# It runs LongLive's weights. Its interactive script serves both tracks, since its inference.py is
# LongLive's own. Its log shows no first chunk.
system:
  name: SWIFT
  paradigm: cascaded
  chunks: {first: 9, next: 12, fps: 16}
  recipe:
    kind: command
    checkout:  # FILL IN: your clone of github.com/ShanwenTan/SWIFT (checked at b508166)
    python:  # FILL IN: the interpreter of its environment
    paths:  # from the checkout
      generator: models/longlive_models/models/longlive_base.pt
      lora: models/longlive_models/models/lora.pt
    foley: hunyuanvideo-foley  # its paths are in that file; null leaves the videos silent
    latents_per_chunk: 3
    max_duration_s: 255  # the position table holds 1,024 latents
    launch:
      arguments: [interactive_inference.py, --config_path, "{config}"]
      config: configs/longlive_interactive_inference.yaml
      config_keys:
        data_path: "{prompt_file}"
        output_folder: "{output_folder}"
        num_output_frames: "{latents}"
        seed: "{seed}"
        num_samples: 1
        save_with_index: true
        generator_ckpt: "{generator}"
        lora_ckpt: "{lora}"
        switch_frame_indices: "{switch_latents}"
      prompt_file: jsonl
      output: rank0-0-0_lora.mp4
      timing:
        start: "^Number of prompt lines:"
