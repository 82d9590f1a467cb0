base: cifar100_der.yaml
regularizers: [im]
