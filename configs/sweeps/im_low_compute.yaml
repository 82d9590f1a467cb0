# IM paper, Table 1: fewer epochs.
sweep:
  - config: [paper/cifar100_er, paper/cifar100_der]
    regularizers: [none, im]
    memory.size: [500, 1000, 2000]
    train.epochs: 10
  - config: [paper/tiny_imagenet_er, paper/tiny_imagenet_der]
    regularizers: [none, im]
    memory.size: [1000, 2000, 4000]
    train.epochs: 50
