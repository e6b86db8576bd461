# The official expert models, with all 19 judged metrics on your own server:
#   vllm serve Qwen/Qwen3-Omni-30B-A3B-Instruct --omni --trust-request-mm-kwargs \
#     --media-io-kwargs '{"video":{"num_frames":-1}}'
# Judged scores are not comparable with the paper's.
precision: official
evaluators:
  VA: clip-vit-l-14
  PQ: audiobox-aesthetics
  AVAlign: imagebind-huge
  AVSync: synchformer
  SC: vbench-long
  BC: vbench-long
judge:
  backend: openai
  model: Qwen/Qwen3-Omni-30B-A3B-Instruct
  base_url: http://localhost:8000/v1
  hears: true
  extra_body:
    modalities: [text]
longav:
  clip: xlm-roberta-clip-vit-b-32
  image_clip: clip-vit-l-14
  identity: dinov2-small
  agreement: imagebind-huge
