# Procedural: drawn by rules, with no model. Its scene and subject mutate and blur, and its sound wears and lags.
system:
  name: toy-drifting
  paradigm: procedural toy
  cases: params/scenarios/toy
  profile: laptop
  interval: 5
  recipe:
    kind: toy
    drift: true
