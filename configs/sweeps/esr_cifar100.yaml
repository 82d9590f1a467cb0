# ESR paper, Table 2: CIFAR-100.
sweep:
  - config: [paper/cifar100_esr, paper/cifar100_replay]
