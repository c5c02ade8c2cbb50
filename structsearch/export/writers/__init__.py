"""One writer for each format. Its `render` takes an ExportModel and returns the contents of its files."""
