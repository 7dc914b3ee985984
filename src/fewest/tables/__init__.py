"""The caller's X, as a matrix that a design can read and the names of its columns."""

from fewest.tables.encoding import Encoding
from fewest.tables.frames import as_frame, dates_of, frame_library
from fewest.tables.gaps import fill_gaps
from fewest.tables.matrices import Named, linear_predictor, products_on_rows
from fewest.tables.numeric import read_numeric, read_square, require_numbers

__all__ = [
    "Encoding",
    "Named",
    "as_frame",
    "dates_of",
    "fill_gaps",
    "frame_library",
    "linear_predictor",
    "products_on_rows",
    "read_numeric",
    "read_square",
    "require_numbers",
]
