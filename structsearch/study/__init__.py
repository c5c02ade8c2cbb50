"""The life cycle of one study: its creation, its runs and its summary."""
