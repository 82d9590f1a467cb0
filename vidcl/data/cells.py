"""Writing users' text into the cells of a CSV file."""


def inert(text: str, mark: str = "'") -> str:
    """Text that a spreadsheet will not run as a formula."""
    return mark + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
