"""`vidcl cache`."""

from typing import Annotated

from typer import Option


def cache(clear: Annotated[bool, Option("--clear", help="Delete every cached feature.")] = False) -> None:
    """Show the cache of encoded clips, or clear it. VIDCL_CACHE sets its folder, and VIDCL_CACHE_SIZE its limit."""
    from vidcl.cli.printing import size_text
    from vidcl.features.cache import DiskCache

    disk = DiskCache.from_environment()
    if clear:
        disk.clear()
    entries, size = disk.usage()
    limit = size_text(disk.limit)
    print(f"{disk.folder.parent} holds {entries} encoded views in {size_text(size)}. Its limit is {limit}.")
