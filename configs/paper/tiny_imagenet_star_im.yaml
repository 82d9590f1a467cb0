base: tiny_imagenet_star.yaml
regularizers: [im]
