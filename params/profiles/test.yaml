# What the notebooks' stored outputs were made with: fp32 on the CPU, so that they hold on any machine.
precision: fp32
device: cpu
metrics: [TextAlign, UpdateSeen, UpdateDelay, QualityLoss, SpeechWER]
evaluators:
  PQ: audiobox-aesthetics
  AVSync: onset-motion
  SC: dinov2-small
  BC: dinov2-small
judge:
  backend: transformers
  model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
  # Under the 512 that the model was trained on: three times as fast, and a worse judge.
  image_size: 320
longav:
  identity: dinov2-small
