# IM paper, Figure 2: five methods with and without IM, at three memory sizes.
sweep:
  - config: [paper/cifar100_er, paper/cifar100_der, paper/cifar100_derpp, paper/cifar100_refresh]
    regularizers: [none, im]
    memory.size: [500, 1000, 2000]
  - {config: paper/cifar100_star, regularizers: [none, im], memory.size: 500}
  - {config: paper/cifar100_star, regularizers: [none, im], memory.size: [1000, 2000], train.lr: 0.05}
  - config: [paper/tiny_imagenet_er, paper/tiny_imagenet_der, paper/tiny_imagenet_derpp, paper/tiny_imagenet_refresh]
    regularizers: [none, im]
    memory.size: [1000, 2000, 4000]
  - {config: paper/tiny_imagenet_star, regularizers: [none, im], memory.size: [1000, 4000]}
  - {config: paper/tiny_imagenet_star, regularizers: [none, im], memory.size: 2000, terms.star.radius: 0.05}
