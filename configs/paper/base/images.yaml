# Mammoth's protocol, which the IM paper uses: ten tasks in label order, a ResNet-18 from scratch
# whose head has every class from the start, and plain SGD.
data:
  tasks: 10
model:
  backbone: cifar_resnet18
  pretrained: false
  segments: 1
  dropout: 0
  head: fixed
augment:
  crop: pad
train:
  batch_size: 32
  drop_last: false
  lr: 0.03
  momentum: 0
  weight_decay: 0
  clip_norm: null
