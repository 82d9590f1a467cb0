# Half of the classes first, then the rest in 10 tasks.
base: ../activitynet_icarl_im.yaml
data:
  tasks: 11
  first_task: 100
