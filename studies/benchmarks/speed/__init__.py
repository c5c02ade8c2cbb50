"""Times every feature through each interface that offers it: python -m studies.benchmarks.speed"""
