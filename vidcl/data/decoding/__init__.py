"""Reading frames from videos, images and folders of frames. Nothing here imports torch."""
