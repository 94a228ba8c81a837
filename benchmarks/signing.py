"""`sign` and `verify --public-key` beside the model-signing package, on 48 shards in the page cache."""

import os

from common import BINARY, MIB, Stored, heading, once, race, row, scratch, write_shard

SHARDS, SHARD_BYTES = 48, 64 * MIB

with scratch() as folder:
    model, key, public = folder / "model", folder / "key.pem", folder / "key.pub"
    signature = model / "model.sig"
    for number in range(1, SHARDS + 1):
        weight = Stored("U8", [SHARD_BYTES], SHARD_BYTES, lambda: os.urandom(SHARD_BYTES))
        write_shard(model / f"model-{number:05}-of-{SHARDS:05}.safetensors", {f"layers.{number}.weight": weight})
    os.sync()
    once(f"openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out {key}")
    once(f"openssl pkey -in {key} -pubout -out {public}")

    # The package goes to the public Sigstore service unless the method `key` is named.
    jobs = {
        "sign": (
            f"{BINARY} sign {model} --private-key {key}",
            f"model_signing sign key --private_key {key} --signature {signature} {model}",
        ),
        "verify": (
            f"{BINARY} verify {model} --public-key {public}",
            f"model_signing verify key --public_key {public} --signature {signature} {model}",
        ),
    }
    heading(f"{SHARDS} x {SHARD_BYTES // MIB} MiB", "shardlens", "model-signing", "against it", "memory", "its memory")
    for name, lines in jobs.items():
        own, peer = race(*lines)
        ratio = f"{peer.seconds / own.seconds:.2f} x"
        times = [f"{timing.seconds:.2f} s" for timing in (own, peer)]
        row(name, *times, ratio, f"{own.megabytes:.0f} MB", f"{peer.megabytes:.0f} MB")
    [start] = race("model_signing --version")
    print(f"\nOf the package's time, {start.seconds:.2f} s is its start.")
