# A smaller model than learn.yaml makes: DINOv2-S alone on the whole frame, and no class names.
# It suits classes that the scene gives away, and it takes any timm backbone and size.
method: frozen
model:
  backbone: vit_small_patch14_dinov2.lvd142m
  temporal: descriptor
  segments: 32
  keyframes: 8
  size: 224
augment:
  crop: whole
memory:
  size: 20000
