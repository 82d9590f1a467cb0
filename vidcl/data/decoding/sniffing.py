"""Telling a picture from a video by its first bytes, for a file that comes without a name."""

import re

HEAD_BYTES = 16
_SIGNATURES = {
    ".jpeg": rb"\xff\xd8\xff",
    ".png": rb"\x89PNG",
    ".bmp": rb"BM",
    ".webp": rb"RIFF....WEBP",
    ".tiff": rb"II[*+]\x00|MM\x00[*+]",
    ".ppm": rb"P[1-6f]\s",
    ".avif": rb"....ftypavi[fs]",
    ".heic": rb"....ftyp(hei[cx]|mif1)",
}


def picture_suffix(head: bytes) -> str:
    """The extension of a picture that starts with `head`, or none. No decoder runs, so no file can crash it."""
    return next((suffix for suffix, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), "")
