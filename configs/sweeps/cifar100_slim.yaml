# Split CIFAR-100 at a size that two CPU cores afford (docs/figures.md).
sweep:
  - &slim {config: paper/cifar100_er, model.backbone: slim_resnet18, train.epochs: 2, seed: [0, 1, 2]}
  - {<<: *slim, regularizers: im}
  - {<<: *slim, terms.ce.weight: 0.5}
  - {<<: *slim, config: paper/cifar100_der, regularizers: [none, im]}
  - {<<: *slim, method: task_replay, memory.selector: [random, energy]}
  - {<<: *slim, method: esr}
  # One seed each: other readings of the papers, and the best recipe beside DER++ + IM.
  - &once {<<: *slim, seed: 0, config: paper/cifar100_der_im, terms.im.discount: whole}
  - {<<: *once, terms.im.discount: none, terms.im.classes: seen}
  - {<<: *slim, seed: 0, method: esr, memory.prefer: confident}
  - {<<: *slim, seed: 0, config: paper/cifar100_derpp_im}
  - {<<: *slim, seed: 0, config: cifar100_best, train.epochs: 4}
