"""Models that were published with code of their own, so that Transformers cannot build them.

Each is a `Layout`: its config, and the names and shapes of its tensors. These follow what llama.cpp's converter reads
and what its runtime loads. They are not compared with the published checkpoints.
"""

from dataclasses import replace

from converter.own_code import dense, encoders, experts, latent, plamo, rwkv

FAMILIES = [dense, encoders, experts, latent, plamo, rwkv]
# As with other cases, a name starts with the type of model.
LAYOUTS = {
    name: replace(layout, config={"model_type": name.partition("+")[0]} | layout.config)
    for family in FAMILIES
    for name, layout in family.LAYOUTS.items()
}
