# ESR paper: ESR against EWC, GEM, A-GEM and Replay on Split CIFAR-10.
sweep:
  - config: paper/cifar10_esr
  - {config: paper/cifar10_replay, method: [task_replay, gem, agem]}
  - {config: paper/cifar10_replay, method: finetune, regularizers: ewc}
