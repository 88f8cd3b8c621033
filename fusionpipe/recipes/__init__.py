"""The papers' experiments, as TOML."""
