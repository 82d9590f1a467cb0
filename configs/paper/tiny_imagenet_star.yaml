# With a memory of 2000 the paper uses terms.star.radius=0.05.
base: base/tiny_imagenet.yaml
method: star
terms:
  star:
    weight: 0.1
    radius: 0.01
train:
  lr: 0.1
