base: tiny_imagenet_der.yaml
regularizers: [im]
