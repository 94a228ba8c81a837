"""Tiny random models through llama.cpp's converter: each right file must pass, and no spoiled copy may.

Run it with `scripts/check-converter`. Each case is a folder in target/converter, with `source` and `right.gguf`.

To add a model that the general rules do not fit, give it a line in one of these:

- `exceptions.py`, for settings that its config needs;
- `published.py`, if Transformers saves it otherwise than its makers published it;
- `cases.py`, if the converter knows it under another name.

A model that Transformers cannot build needs a layout in `own_code`.
"""
