"""Tables in files, as people save them."""

from fewest.files.sources import read_cells, read_file
from fewest.files.table import Request, Table, match_name

__all__ = ["Request", "Table", "match_name", "read_cells", "read_file"]
