"""Pictures and pages, made from results alone."""

from sceneparse_jax.report.pictures import colorize, contact_sheet, encode, overlay
