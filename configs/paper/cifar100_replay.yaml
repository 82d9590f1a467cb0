base: base/esr.yaml
method: task_replay
data:
  root: data/cifar100
  tasks: 20
