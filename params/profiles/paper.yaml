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
