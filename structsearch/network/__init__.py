"""The one network type: its passes, and the ways to build, grow, cut and merge it."""
