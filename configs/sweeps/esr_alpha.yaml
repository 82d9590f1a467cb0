# ESR paper, Table 1: the share of the random pool that is kept, from 1/6 to 1/2.
sweep:
  - config: paper/cifar10_esr
    memory.alpha: [0.16666666666666666, 0.2, 0.25, 0.3333333333333333, 0.5]
