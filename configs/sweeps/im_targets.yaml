# IM paper, Table 3: the rows that IM is applied to.
sweep:
  - config: [paper/cifar100_er, paper/cifar100_der]
    regularizers: im
    memory.size: [500, 1000, 2000]
    terms.im.target: [current, buffer, all]
  - config: [paper/tiny_imagenet_er, paper/tiny_imagenet_der]
    regularizers: im
    memory.size: [1000, 2000, 4000]
    terms.im.target: [current, buffer, all]
