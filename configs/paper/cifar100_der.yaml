base: base/cifar100.yaml
method: der
