"""The routes. Each module has a `router`. A route's `name`, by default its function's, is its OpenAPI operation id."""
