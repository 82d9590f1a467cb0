# The default recipe of `vidcl learn`: a frozen DINOv2-S, a clip descriptor and a closed-form head.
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
