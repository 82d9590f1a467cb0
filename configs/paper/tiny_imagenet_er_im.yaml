base: tiny_imagenet_er.yaml
regularizers: [im]
