"""Reading XML that a user brings."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from vidcl.errors import InputError
from vidcl.files import read_text


def read_xml(path: Path) -> Element:
    """Entities can only be declared in a DOCTYPE, so without one nothing expands and no other file is opened."""

    def refuse_doctype(*_: object) -> None:
        raise InputError(f"{path} has a DOCTYPE, which no labelling tool writes, and is not read.")

    parser, tree = expat.ParserCreate(), TreeBuilder()
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = tree.start, tree.end, tree.data
    try:
        parser.Parse(read_text(path).lstrip(), True)
    except expat.ExpatError as error:
        raise InputError(f"{path} is not readable as XML: {error}.") from error
    return tree.close()
