# For LongAV-Compass. Its videos are silent; add `foley: hunyuanvideo-foley` to the recipe for sound.
system:
  name: HunyuanVideo 1.5
  paradigm: video only
  recipe:
    kind: command
    checkout:  # FILL IN: your clone of github.com/Tencent-Hunyuan/HunyuanVideo-1.5 (checked at 60783e7)
    python:  # FILL IN: the interpreter of its environment
    paths:  # from the checkout
      model: ckpts
    warning: >-
      it does not stream: a case is one call, whose memory grows with its length, and a minute is far
      beyond the 5 s that its authors recommend
    duration_s: 60
    timeout_s: 86400
    frame_grid: {first: 1, next: 4, fps: 24}
    reference_image: [--image_path, "{reference_image}"]
    reference_video: [--image_path, "{reference_last_frame}"]
    launch:
      arguments: [
        -m, torch.distributed.run, --standalone, --nproc_per_node=1,  # it needs a process group
        generate.py,
        "--prompt={prompt}",
        --rewrite, "false",
        --resolution, 480p,
        --model_path, "{model}",
        --video_length, "{frames}",
        --seed, "{seed}",
        --output_path, "{output_folder}/video.mp4",
      ]
      output: video.mp4
      timing:
        start: HunyuanVideo Generation Task
