"""A model in integer arithmetic: `quantization` builds it, `program` defines and runs it, and a C writer prints it."""
