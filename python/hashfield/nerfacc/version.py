"""The newest version of nerfacc whose interface this has."""

__version__ = "0.5.3"
