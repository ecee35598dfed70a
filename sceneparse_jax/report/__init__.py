"""Pictures and pages, made from results alone."""

from sceneparse_jax.report.pictures import colorize, contact_sheet, encode, overlay
from sceneparse_jax.report.results import Change, Merge, Parse

__all__ = ["Change", "Merge", "Parse", "colorize", "contact_sheet", "encode", "overlay"]
