base: ../activitynet_icarl_im.yaml
data:
  tasks: 20
