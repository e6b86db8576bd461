# Procedural: drawn by rules, with no model. It has no deliberate fault.
# The toys follow only these words of a prompt: red, blue, yellow, purple, "previous colour", ball, box,
# meadow, desert, knock, bell, drum, rain, hum, "rain stops" and "hum stops".
system:
  name: toy-steady
  paradigm: procedural toy
  cases: params/scenarios/toy
  profile: laptop
  interval: 5
  recipe:
    kind: toy
