"""`peek` beside huggingface_hub, on a Hub that takes 100 ms over every answer."""

import sys

import hub
from common import BINARY, heading, once, race, row, scratch

PEER = "import huggingface_hub; huggingface_hub.get_safetensors_metadata('org/repo')"

with scratch() as folder:
    heading("tensors", "client", "time", "requests", "memory")
    for wanted, rounds in [(140_000, 5), (1_400_000, 3)]:
        count = hub.write_checkpoint(folder / str(wanted), wanted)
        with hub.serve(folder / str(wanted), delay=0.1) as server:
            start = f"HF_ENDPOINT={server.url} HF_HOME=$(mktemp -d -p {folder}) HF_HUB_DISABLE_TELEMETRY=1"
            lines = {"shardlens": f"{start} {BINARY} peek hf://org/repo --json"}
            if wanted == 140_000:
                lines["huggingface_hub"] = f'{start} {sys.executable} -c "{PEER}"'
            for (client, line), timing in zip(lines.items(), race(*lines.values(), rounds=rounds)):
                server.asked.clear()
                once(line)
                row(f"{count:,}", client, f"{timing.seconds:.2f} s", len(server.asked), f"{timing.megabytes:.0f} MB")
