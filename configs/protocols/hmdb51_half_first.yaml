# Half of the classes first, then the rest in 5 tasks.
base: ../hmdb51_icarl_im.yaml
data:
  tasks: 6
  first_task: 26
