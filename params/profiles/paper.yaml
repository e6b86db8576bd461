# The official models at the official precision, and Gemini as the judge.
precision: official
evaluators:
  VA: clip-vit-l-14
  PQ: audiobox-aesthetics
  AVAlign: imagebind-huge
  AVSync: synchformer
  SC: vbench-long
  BC: vbench-long
judge:
  backend: gemini
  model: gemini-3.1-pro-preview
  concurrency: 4
  requests_per_minute: 60
  # Tier 1 quotas, for the days that `check` estimates and the size of batch jobs. Set your own.
  requests_per_day: 250
  batch_enqueued_tokens: 5000000
  # route: batch  # or flex: half the price (docs/judge.md)
  # Prices from March 2026, for estimates and for max_cost_usd. Check them against your own.
  usd_per_million_input_tokens: 2
  usd_per_million_output_tokens: 12
longav:
  clip: xlm-roberta-clip-vit-b-32
  image_clip: clip-vit-l-14
  identity: dinov2-small
  agreement: imagebind-huge
