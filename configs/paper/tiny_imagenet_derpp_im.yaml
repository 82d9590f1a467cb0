base: tiny_imagenet_derpp.yaml
regularizers: [im]
