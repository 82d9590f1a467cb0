# Accuracy against the memory's bytes (docs/figures.md).
sweep:
  - &small {config: ucf101_small, seed: [0, 1, 2]}
  - {<<: *small, memory.codec: [raw, jpeg]}
  - {<<: *small, memory.frames: [1, 2]}
  - {<<: *small, memory.selector: [herding, random]}
