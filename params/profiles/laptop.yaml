# Small open models that run on a CPU with no key, and no judge. Scores are not comparable with the paper's.
precision: fast
metrics: [TextAlign, UpdateSeen, UpdateDelay, QualityLoss, SpeechWER]
evaluators:
  VA: clip-vit-b-32
  PQ: audiobox-aesthetics
  AVAlign: null
  AVSync: onset-motion
  SC: dinov2-small
  BC: dinov2-small
longav:
  clip: clip-vit-b-32
  image_clip: clip-vit-b-32
  identity: dinov2-small
