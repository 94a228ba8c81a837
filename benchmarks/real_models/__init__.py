"""Published models through the real tools: each right result must pass, and each spoiled copy fail.

Run it with `scripts/check-real-models`, which installs the tools. What they write is kept in target/real-models.
"""
