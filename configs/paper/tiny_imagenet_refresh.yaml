base: base/tiny_imagenet.yaml
method: refresh
train:
  weight_decay: 1.0e-4
