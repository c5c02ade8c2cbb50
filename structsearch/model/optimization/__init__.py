"""Finding the input settings that meet the user's goals."""
