"""Frame sizes, and the limits past which a file is refused."""

from vidcl.errors import InputError

MAX_VIDEO_PIXELS = 8192 * 4608
MAX_IMAGE_PIXELS = 160_000_000
MAX_ASPECT = 20
MAX_HOURS = 12
MAX_CLIP_FRAMES = 30_000


def check_size(width: int, height: int, limit: int) -> None:
    if width * height > limit:
        raise InputError(f"{width}x{height} is past the limit of {limit / 1e6:.0f} million pixels")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise InputError(f"{width}x{height} is past the limit of {MAX_ASPECT}:1 on the aspect ratio")


def check_hours(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise InputError(f"longer than the limit of {MAX_HOURS} hours")


def fitted(width: int, height: int, short_side: int | None) -> tuple[int, int]:
    """The size scaled down, never up, to `short_side`."""
    scale = min(1.0, short_side / min(width, height)) if short_side else 1.0
    return round(width * scale), round(height * scale)
