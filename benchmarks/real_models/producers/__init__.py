"""The tools that quantize a model, one to a file.

Each file is a program that writes those of its exports that are missing. They run as separate processes, as some
producers patch Transformers when they are imported.
"""
