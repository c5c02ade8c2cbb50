"""Storage of studies: in memory, or in a SQLite or PostgreSQL database that is also an Optuna storage."""
