# IM paper, Table 2: twenty tasks.
sweep:
  - config: [paper/cifar100_er, paper/cifar100_der]
    regularizers: [none, im]
    memory.size: [500, 1000, 2000]
    data.tasks: 20
  - config: [paper/tiny_imagenet_er, paper/tiny_imagenet_der]
    regularizers: [none, im]
    memory.size: [1000, 2000, 4000]
    data.tasks: 20
