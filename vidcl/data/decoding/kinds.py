"""Telling videos and images by their extensions."""

from pathlib import Path

_IMAGES = "apng avif bmp heic heif hif jfif jif jpe jpeg jpg mpo pbm pgm pjp pjpeg png pnm ppm tif tiff webp"
_CONTAINERS = (
    "3g2 3gp 3gpp asf avi dav divx dv f4v flv gif ivf m2t m2ts m4v mkv mod mov mp4 mpe mpeg mpg mts mxf nut ogm ogv qt "
    "rm rmvb tod ts vob webm wmv y4m"
)
_BARE_STREAMS = "264 265 avc h264 h265 hevc m1v m2v mjpeg mjpg mpv obu"
IMAGE_SUFFIXES = frozenset(f".{extension}" for extension in _IMAGES.split())
VIDEO_SUFFIXES = frozenset(f".{extension}" for extension in f"{_CONTAINERS} {_BARE_STREAMS}".split())


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith(".")
