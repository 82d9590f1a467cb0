# The video methods side by side, on a small network for 2 epochs.
sweep:
  - &small {config: ucf101_small, seed: [0, 1, 2], memory.selector: [energy, herding]}
  - &published {<<: *small, terms.im.weight: 0.5, terms.im.discount: ce}
  - {<<: *published, memory.selector: esr, regularizers: im+fea}
  - {<<: *small, memory.selector: herding, regularizers: none}
  - {<<: *small, memory.selector: random, regularizers: none, method: [replay, bic, finetune, joint]}
  # It draws no random numbers, so one seed stands for all.
  - {config: ucf101_frozen, data.tasks: 3}
