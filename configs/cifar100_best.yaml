# The best recipe found for Split CIFAR-100 from scratch, at the memory and compute of DER++ + IM.
# An epoch costs half of one of DER++, which passes three batches a step, so it gets twice as many.
base: paper/base/cifar100.yaml
method: bic
memory:
  selector: energy
train:
  epochs: 100
  lr: 0.1
  schedule: cosine
  milestones: []
