# IM paper, Tables 10 and 11: the regulariser's weight.
sweep:
  - &both {config: [paper/cifar100_er, paper/cifar100_der]}
  - {<<: *both, regularizers: im, terms.im.weight: [0.2, 0.5, 0.8]}
  - {<<: *both, regularizers: em, terms.em.weight: [0.2, 0.5, 0.8]}
  - {<<: *both, regularizers: ewc, terms.ewc.discount: ce, terms.ewc.weight: [0.2, 0.5, 0.8]}
  - {<<: *both, regularizers: si, terms.si.discount: ce, terms.si.weight: [0.2, 0.5, 0.8]}
