# ESR paper, Table 2: CIFAR-110.
sweep:
  - config: [paper/cifar110_esr, paper/cifar110_replay]
