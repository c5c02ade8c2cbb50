"""Statistical tests for rows that are not independent: repeated specimens, and time order."""
