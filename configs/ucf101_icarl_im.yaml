# iCaRL + IM on UCF-101, with a memory of 8 compressed frames a clip, chosen by free energy.
# Settings that are left out keep their defaults, which are vCLIMB's (docs/configuration.md).
method: icarl
regularizers: [im]
terms:
  # The paper's weighting, 0.5 and ce, halves the cross-entropy, which costs accuracy in short runs.
  im: {weight: 0.1, discount: none}
data:
  root: data/ucf101
model:
  backbone: resnet34.tv_in1k
  segments: 8
memory:
  size: 2020
  selector: energy
train:
  epochs: 50
  batch_size: 50
  lr: 1.0e-3
