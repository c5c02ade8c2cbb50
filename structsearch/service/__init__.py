"""The product over HTTP, with a web page."""
