"""Rendering a study as an HTML page."""

from structsearch.report import render_report_html, write_report

__all__ = ["render_report_html", "write_report"]
