# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf", "huggingface-hub", "ml-dtypes", "numpy", "safetensors"]
# ///
"""Converts SmolLM2-135M-Instruct to GGUF, so that tests can talk to a real model.

uv run --script tests/models/tiny_model.py /tmp/tiny.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (the weights are bfloat16, which numpy alone cannot read)
from huggingface_hub import snapshot_download
from safetensors import safe_open

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"

SHAPE = {
    "max_position_embeddings": gguf.GGUFWriter.add_context_length,
    "hidden_size": gguf.GGUFWriter.add_embedding_length,
    "intermediate_size": gguf.GGUFWriter.add_feed_forward_length,
    "num_hidden_layers": gguf.GGUFWriter.add_block_count,
    "num_attention_heads": gguf.GGUFWriter.add_head_count,
    "num_key_value_heads": gguf.GGUFWriter.add_head_count_kv,
    "rope_theta": gguf.GGUFWriter.add_rope_freq_base,
    "rms_norm_eps": gguf.GGUFWriter.add_layer_norm_rms_eps,
}


def add_vocabulary(file, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list([by_id[number] for number in range(len(by_id))])
    file.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(file)


def add_weights(file, folder, config):
    gguf_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    size = config["hidden_size"] // config["num_attention_heads"]
    with safe_open(folder / "model.safetensors", "numpy") as checkpoint:
        for name in checkpoint.offset_keys():
            tensor = checkpoint.get_tensor(name)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # Within a head, row i rotates with row i + size/2; llama.cpp wants them adjacent.
                pairs = [row for i in range(size // 2) for row in (i, i + size // 2)]
                tensor = tensor[[head + r for head in range(0, len(tensor), size) for r in pairs]]
            converted = tensor.astype("float16" if tensor.ndim == 2 else "float32")
            file.add_tensor(gguf_names[name.removesuffix(".weight")] + ".weight", converted)


def convert(target):
    folder = Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "*.txt", "model.safe*"]))
    config = json.loads((folder / "config.json").read_text())
    file = gguf.GGUFWriter(target, "llama")
    for key, add in SHAPE.items():
        add(file, config[key])
    file.add_sampling_top_k(1)  # the same answer every time
    add_vocabulary(file, folder)
    add_weights(file, folder, config)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


if __name__ == "__main__":
    convert(sys.argv[1])
