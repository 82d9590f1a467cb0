base: base/tiny_imagenet.yaml
method: derpp
