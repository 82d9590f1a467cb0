# IM paper, Figure 1: IM against other regularisers, each as (1 - 0.5) * CE + 0.5 * R.
sweep:
  - &cifar
    config: [paper/cifar100_er, paper/cifar100_der, paper/cifar100_derpp]
    memory.size: [500, 1000, 2000]
    regularizers: [none, im, em]
  - {<<: *cifar, regularizers: ewc, terms.ewc: {weight: 0.5, discount: ce}}
  - {<<: *cifar, regularizers: si, terms.si: {weight: 0.5, discount: ce}}
  - &tiny
    config: [paper/tiny_imagenet_er, paper/tiny_imagenet_der, paper/tiny_imagenet_derpp]
    memory.size: [1000, 2000, 4000]
    regularizers: [none, im, em]
  - {<<: *tiny, regularizers: ewc, terms.ewc: {weight: 0.5, discount: ce}}
  - {<<: *tiny, regularizers: si, terms.si: {weight: 0.5, discount: ce}}
