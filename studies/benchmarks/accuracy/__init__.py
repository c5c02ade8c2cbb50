"""Test error against time: structsearch and its peers on the same splits and the same cores."""
