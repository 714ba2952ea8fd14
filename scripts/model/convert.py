"""Converts a download of SmolLM3 to a 16-bit GGUF file, one tensor at a time and without PyTorch.

Usage: python convert.py FOLDER OUTPUT
"""

import json
import math
import struct
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf  # type: ignore[import-not-found]
import numpy  # type: ignore[import-not-found]

ARCHITECTURE = gguf.MODEL_ARCH.SMOLLM3
ASSISTANT_TURN = [
    r'{{- content.lstrip("\n") -}}{%- for c in message.tool_calls or [] -%}',
    r"""{{- '<tool_call>\n{"name": "' + c.function.name + '", "arguments": ' -}}""",
    r"{{- c.function.arguments if c.function.arguments is string else c.function.arguments | tojson -}}",
    r"""{{- '}\n</tool_call>' -}}{%- endfor -%}{{- "<|im_end|>\n" -}}""",
]
TEMPLATE_EDITS = [
    # The published template leaves the model's earlier tool calls out of the conversation.
    (r'{{- content.lstrip("\n") + "<|im_end|>\n" -}}', "\n".join(ASSISTANT_TURN)),
    # Thinking is off, since it would take minutes for each step on a CPU.
    ("{%- if enable_thinking -%}", "{%- if false -%}"),
    # Each tool is described in JSON, without the API's wrapper.
    ("(tool | string)", "(tool.function | tojson)"),
    # These tags are an extension of Transformers, which marks the text to train on.
    ("        {% generation %}\n", ""),
    ("        {% endgeneration %}\n", ""),
]


@dataclass(frozen=True)
class Tensor:
    """The place of a bfloat16 tensor in a safetensors file."""

    name: str
    shape: tuple[int, ...]
    file: Path
    offset: int

    @property
    def output_type(self) -> Any:
        """llama.cpp needs the vectors of the norms in 32 bits."""
        return numpy.dtype(numpy.float32 if len(self.shape) == 1 else numpy.float16)

    def read(self) -> Any:
        # A bfloat16 is the upper half of a float32.
        halves = numpy.fromfile(self.file, dtype="<u2", count=math.prod(self.shape), offset=self.offset)
        floats = numpy.left_shift(halves, 16, dtype=numpy.uint32).view(numpy.float32)
        return floats.astype(self.output_type).reshape(self.shape)


def list_tensors(file: Path) -> list[Tensor]:
    with file.open("rb") as stream:
        (header_size,) = struct.unpack("<Q", stream.read(8))
        header = json.loads(stream.read(header_size))
        data_start = stream.tell()
    header.pop("__metadata__", None)
    if any(entry["dtype"] != "BF16" for entry in header.values()):
        sys.exit(f"{file} has tensors that are not bfloat16.")
    return [
        Tensor(name, tuple(entry["shape"]), file, data_start + entry["data_offsets"][0])
        for name, entry in header.items()
    ]


def interleave_rows(matrix: Any, heads: int) -> Any:
    """Transformers rotates row i of a head with row i of its second half, and llama.cpp rotates neighbouring rows."""
    order = numpy.arange(len(matrix)).reshape(heads, 2, -1).transpose(0, 2, 1)
    return matrix[order.ravel()]


def edit_template(template: str) -> str:
    for published, edited in TEMPLATE_EDITS:
        if published not in template:
            sys.exit(f"The model's chat template has changed: it no longer has {published!r}.")
        template = template.replace(published, edited)
    return template


def add_dimensions(writer: Any, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer: Any, tokenizer: dict[str, Any], config: dict[str, Any]) -> None:
    by_id = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        by_id[token["id"]] = (token["content"], kind)
    tokens = [by_id[number] for number in range(config["vocab_size"])]

    writer.add_tokenizer_model("gpt2")
    # This is llama.cpp's name for the rule by which SmolLM3 splits text.
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([int(kind) for _, kind in tokens])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def main(folder: Path, output: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    add_dimensions(writer, config)
    add_tokenizer(writer, json.loads((folder / "tokenizer.json").read_bytes()), config)
    writer.add_chat_template(edit_template((folder / "chat_template.jinja").read_text(encoding="utf-8")))

    tensors = [tensor for file in sorted(folder.glob("*.safetensors")) for tensor in list_tensors(file)]
    name_map = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    for tensor in tensors:
        name = name_map.get_name(tensor.name.removesuffix(".weight")) + ".weight"
        size = math.prod(tensor.shape) * tensor.output_type.itemsize
        writer.add_tensor_info(name, tensor.shape, tensor.output_type, size)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    for tensor in tensors:
        values = tensor.read()
        if tensor.name.endswith(".q_proj.weight"):
            values = interleave_rows(values, config["num_attention_heads"])
        elif tensor.name.endswith(".k_proj.weight"):
            values = interleave_rows(values, config["num_key_value_heads"])
        writer.write_tensor_data(values)
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
