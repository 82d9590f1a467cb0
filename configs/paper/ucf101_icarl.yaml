# The IM paper's video setting: vCLIMB's split, herding, and every stored frame of each exemplar.
# Prepare the store from vCLIMB's task file, with --frames all.
method: icarl
data:
  root: data/ucf101_vclimb
memory:
  size: 2020
  frames: all
  codec: jpeg
