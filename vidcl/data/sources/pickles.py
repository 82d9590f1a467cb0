"""Reading pickled data without running it."""

import io
import pickle
import pickletools
from collections.abc import Mapping
from typing import Any

from vidcl.errors import InputError

MAX_BYTES = 512 * 2**20


def load_plain(data: bytes, origin: object, stand_ins: Mapping[str, Any] | None = None) -> Any:
    """Only dicts, lists, strings and numbers load, and the `stand_ins` for the globals that they name."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if stand_ins and f"{module}.{name}" in stand_ins:
                return stand_ins[f"{module}.{name}"]
            raise InputError(f"{origin} asks to run code ({module}.{name}), so it is not read.")

    if len(data) > MAX_BYTES:
        raise InputError(f"{origin} is larger than the limit of {MAX_BYTES >> 20} MB.")
    try:
        # The unpickler allocates its table up to whatever position a damaged file names.
        for opcode, argument, _ in pickletools.genops(data):
            if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(data):
                raise ValueError("a reference past its end")
        return Unpickler(io.BytesIO(data), encoding="latin1").load()
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise almost anything
        raise InputError(f"{origin} is not a readable pickle file ({error}).") from error
