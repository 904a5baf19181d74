"""Writes SmolLM2 in llama.cpp's format. conda-forge's llama.cpp comes without a converter."""

import json
from pathlib import Path

import gguf
import numpy as np
import safetensors


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    head_size = config["hidden_size"] // heads

    out = gguf.GGUFWriter(target, "llama")
    out.add_block_count(layers)
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads)
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(head_size)
    add_tokenizer(out, folder)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        if tensor["dtype"] != "BF16":
            raise ValueError(f"{name} is {tensor['dtype']}, not BF16")
        weights = (np.frombuffer(tensor["data"], "<u2").astype("u4") << 16).view("f4").reshape(tensor["shape"])
        if "q_proj" in name or "k_proj" in name:
            # transformers rotates a head's two halves against each other, and llama.cpp neighbouring rows.
            weights = weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        out.add_tensor(
            names[name.removesuffix(".weight")] + ".weight", weights.astype("f2" if weights.ndim > 1 else "f4")
        )

    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def add_tokenizer(out: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out)
