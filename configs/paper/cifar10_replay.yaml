base: base/esr.yaml
method: task_replay
data:
  root: data/cifar10
  tasks: 5
model:
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2023, 0.1994, 0.2010]
memory:
  alpha: 0.3333333333333333
