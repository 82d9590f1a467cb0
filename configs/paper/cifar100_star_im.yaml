base: cifar100_star.yaml
regularizers: [im]
