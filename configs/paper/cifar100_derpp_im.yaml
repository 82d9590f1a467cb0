base: cifar100_derpp.yaml
regularizers: [im]
