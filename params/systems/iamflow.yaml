# Its stock configuration needs two GPUs. Given one case, it extracts the prompts' entities while it
# loads, so that step is outside the measured time.
system:
  name: IAMFlow
  paradigm: cascaded
  chunks: {first: 9, next: 12, fps: 16}
  recipe:
    kind: command
    checkout:  # FILL IN: your clone of github.com/Eddie0521/IAMFlow (checked at 7dda1d3)
    python:  # FILL IN: the interpreter of its environment
    paths:  # from the checkout
      wan: pretrained/Wan2.1-T2V-1.3B
      generator: pretrained/iamflow_models/iamflow_fp8.safetensors
      llm: pretrained/Qwen3-4B-Instruct-2507
      vlm: pretrained/Qwen3-VL-2B-Instruct
    foley: hunyuanvideo-foley  # its paths are in that file; null leaves the videos silent
    env:
      WAN_MODEL_PATH: "{wan}"
      VLLM_HOST_IP: 127.0.0.1
      PYTORCH_ALLOC_CONF: expandable_segments:True
    latents_per_chunk: 3
    max_duration_s: 255  # the position table holds 1,024 latents
    launch:
      arguments: [
        -m, iamflow.run_iamflow,
        --config_path, "{config}",
        --dit_quantized_ckpt, "{generator}",
        --llm_model_path, "{llm}",
        --vlm_model_path, "{vlm}",
        --save_dir, "{work_folder}/agent_frames",
      ]
      config: configs/iamflow.yaml
      config_keys:
        data_path: "{prompt_file}"
        output_folder: "{output_folder}"
        num_output_frames: "{latents}"
        seed: "{seed}"
        num_samples: 1
        save_with_index: true
        switch_frame_indices: "{switch_latents}"
      prompt_file: jsonl
      output: rank0-0-0_iam*.mp4
      timing:
        start: '^\[IAM\] Seed run'
        first_chunk: '^ +Block +0: +(?P<ms>[\d.]+) ms'
