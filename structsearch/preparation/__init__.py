"""From a table and the settings to the problem that a search solves."""
