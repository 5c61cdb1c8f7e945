"""The steps of a comparison: read the runs, group them, and say what makes it less than fair."""

from neuroevo.comparison.groups import cautions, group_records
from neuroevo.comparison.reading import read_records

__all__ = ["cautions", "group_records", "read_records"]
