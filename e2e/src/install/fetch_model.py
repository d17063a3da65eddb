"""Downloads what vLLM needs of a model. Arguments: its Hugging Face id, and a folder."""

import sys

from huggingface_hub import hf_hub_download

FILES: list[str] = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]

for name in FILES:
    hf_hub_download(sys.argv[1], name, local_dir=sys.argv[2])
