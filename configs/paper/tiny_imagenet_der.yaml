base: base/tiny_imagenet.yaml
method: der
terms:
  der:
    weight: 0.1
