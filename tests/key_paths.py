"""Lists the keys of a nested document, for comparing what is written with the fixtures of earlier formats."""


def collect_key_paths(value, prefix=""):
    """Return every key of `value` as a path such as "/blocks/bias". The items of a list have the list's path."""
    paths = set()
    if isinstance(value, dict):
        for key, item in value.items():
            paths |= {f"{prefix}/{key}", *collect_key_paths(item, f"{prefix}/{key}")}
    elif isinstance(value, list | tuple):
        for item in value:
            paths |= collect_key_paths(item, prefix)
    return paths
