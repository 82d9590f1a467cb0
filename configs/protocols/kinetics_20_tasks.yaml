base: ../kinetics_icarl_im.yaml
data:
  tasks: 20
