base: base/esr.yaml
method: task_replay
data:
  root: data/cifar110
  tasks: 11
  first_task: 10
