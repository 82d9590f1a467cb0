# IM paper, Table 14: the spread over seeds.
sweep:
  - config: [paper/cifar100_der, paper/cifar100_der_im]
    memory.size: [500, 1000, 2000]
    seed: [0, 1, 2]
