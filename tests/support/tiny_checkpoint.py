"""A Llama of two layers with random weights and a tokenizer of single bytes, for `run` and `precision`."""

import json
import math
import random
import struct

HIDDEN, WIDTH, VOCABULARY, LAYERS = 64, 128, 256, 2


def shapes():
    yield "model.embed_tokens", [VOCABULARY, HIDDEN]
    yield "model.norm", [HIDDEN]
    for layer in (f"model.layers.{index}" for index in range(LAYERS)):
        yield from ((f"{layer}.{name}_layernorm", [HIDDEN]) for name in ("input", "post_attention"))
        yield from ((f"{layer}.self_attn.{name}_proj", [HIDDEN, HIDDEN]) for name in "qkvo")
        yield from ((f"{layer}.mlp.{name}_proj", [WIDTH, HIDDEN]) for name in ("gate", "up"))
        yield f"{layer}.mlp.down_proj", [HIDDEN, WIDTH]


def byte_letters():
    """Byte-level BPE writes the bytes that do not print as letters from U+0100 on."""
    spare = iter(range(256, 512))
    prints = {*range(33, 127), *range(161, 173), *range(174, 256)}
    return [chr(byte if byte in prints else next(spare)) for byte in range(256)]


def write_checkpoint(folder):
    folder.mkdir()
    draws = random.Random(1)
    header, data = {}, b""
    for name, shape in shapes():
        values = [draws.gauss(0, 0.1) if len(shape) == 2 else 1 for _ in range(math.prod(shape))]
        offsets = [len(data), len(data) + 4 * len(values)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "hidden_size": HIDDEN,
        "intermediate_size": WIDTH,
        "vocab_size": VOCABULARY,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "max_position_embeddings": 1_000_000,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    }
    (folder / "config.json").write_text(json.dumps(config))
    bytewise = {"type": "ByteLevel", "add_prefix_space": False}
    model = {
        "type": "BPE",
        "vocab": {letter: byte for byte, letter in enumerate(byte_letters())},
        "merges": [],
    }
    (folder / "tokenizer.json").write_text(
        json.dumps({"pre_tokenizer": bytewise, "decoder": bytewise, "model": model})
    )
    return folder
