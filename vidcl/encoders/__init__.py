"""Backbones from timm, transformers, pytorchvideo and users, and the frozen encoders that are made of them."""
