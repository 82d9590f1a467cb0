base: cifar100_er.yaml
regularizers: [im]
