base: cifar100_refresh.yaml
regularizers: [im]
