# For LongAV-Compass. It loads its models as it goes, so it has no timing.
system:
  name: LTX 2.3
  paradigm: native joint
  recipe:
    kind: command
    checkout:  # FILL IN: your clone of github.com/Lightricks/LTX-2 (checked at 400fd31)
    python:  # FILL IN: the interpreter of its environment
    paths:  # from the checkout; Lightricks/LTX-2.3 on Hugging Face has all but Gemma
      checkpoint: models/ltx-2.3-22b-dev.safetensors
      lora: models/ltx-2.3-22b-distilled-lora-384-1.1.safetensors
      upsampler: models/ltx-2.3-spatial-upscaler-x2-1.1.safetensors
      gemma: models/gemma-3-12b-it-qat-q4_0-unquantized
    warning: >-
      it does not stream: a case is one call, whose memory grows with its length, and a minute is far
      beyond its default of 5 s
    duration_s: 60
    frame_grid: {first: 1, next: 8, fps: 24}
    reference_image: [--image, "{reference_image}", 0, "1.0"]
    reference_video: [--image, "{reference_last_frame}", 0, "1.0"]
    launch:
      arguments: [
        -m, ltx_pipelines.ti2vid_two_stages,
        --checkpoint-path, "{checkpoint}",
        --distilled-lora, "{lora}", "0.8",
        --spatial-upsampler-path, "{upsampler}",
        --gemma-root, "{gemma}",
        "--prompt={prompt}",
        --num-frames, "{frames}",
        --frame-rate, 24,
        --seed, "{seed}",
        --output-path, "{output_folder}/video.mp4",
      ]
      output: video.mp4
