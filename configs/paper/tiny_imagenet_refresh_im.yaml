base: tiny_imagenet_refresh.yaml
regularizers: [im]
