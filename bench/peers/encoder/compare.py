"""Time Sooner's encoder and ONNX Runtime in turn, on one thread, with the same model and tokens.

ONNX Runtime gets the model both as exported and with its BERT fusions, in float32 and in dynamic
int8, and the faster of each pair counts. A figure is the least CPU time over all rounds.

Needs Go, and: pip install onnx onnxruntime tokenizers torch transformers
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model
from tokenizers import Tokenizer
from transformers import AutoModel

LENGTHS = [16, 32, 64, 128]
TEXT = (
    "My parcel left Chengdu on Monday, so why is it still not here? 请帮我查一下物流。"
    * 10
)
BURST = 3  # calls in a row, so that each side also runs with its weights in the processor's cache

Timed = tuple[float, np.ndarray]


class Sooner:
    def __init__(self, model: str) -> None:
        command = ["go", "run", str(Path(__file__).resolve().parent), model]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def read(self) -> dict[str, Any]:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline())

    def run(self, ids: list[int]) -> Timed:
        assert self.process.stdin
        self.process.stdin.write(f"{ids}\n".encode())
        self.process.stdin.flush()
        reply = self.read()
        return reply["seconds"], np.array(reply["vector"])


class LastLayer(torch.nn.Module):
    def __init__(self, folder: str) -> None:
        super().__init__()
        self.bert = AutoModel.from_pretrained(folder, attn_implementation="eager")

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids=ids).last_hidden_state


class AttentionOperator(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, x: torch.Tensor, *_rest: Any) -> torch.Tensor:
        return x.clone()  # only its shape matters to the export

    @staticmethod
    def symbolic(graph: Any, x: Any, weight: Any, bias: Any, heads: int) -> Any:
        node = graph.op("com.microsoft::Attention", x, weight, bias, num_heads_i=heads)
        return node.setType(x.type())


class FusedAttention(torch.nn.Module):
    """Exports as ONNX Runtime's own operator: its optimiser misses the pattern in transformers 5."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        parts = [attention.query, attention.key, attention.value]
        self.weight = torch.nn.Parameter(
            torch.cat([p.weight for p in parts]).T.contiguous()
        )
        self.bias = torch.nn.Parameter(torch.cat([p.bias for p in parts]))
        self.heads = attention.num_attention_heads

    def forward(
        self, x: torch.Tensor, *_args: Any, **_kwargs: Any
    ) -> tuple[torch.Tensor, None]:
        return AttentionOperator.apply(x, self.weight, self.bias, self.heads), None


def export(folder: str, out: Path) -> None:
    model = LastLayer(folder).eval()
    plain, fused = str(out / "float32-plain.onnx"), str(out / "float32-fused.onnx")
    example = (torch.ones(1, 8, dtype=torch.int64),)
    save = partial(
        torch.onnx.export,
        input_names=["ids"],
        dynamic_axes={"ids": {1: "n"}},
        dynamo=False,
    )
    save(model, example, plain)
    for layer in model.bert.encoder.layer:
        layer.attention.self = FusedAttention(layer.attention.self)
    save(model, example, fused)
    config, options = model.bert.config, FusionOptions("bert")
    options.enable_embed_layer_norm = False  # it needs a mask, and one text has none
    optimized = optimize_model(
        fused, "bert", config.num_attention_heads, config.hidden_size, options
    )
    optimized.save_model_to_file(fused)
    print(
        "fusions:",
        {k: n for k, n in optimized.get_fused_operator_statistics().items() if n},
    )
    for form in ["plain", "fused"]:
        quantize_dynamic(
            out / f"float32-{form}.onnx",
            out / f"int8-{form}.onnx",
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )


def load(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(
        path, options, providers=["CPUExecutionProvider"]
    )


def run_onnx(session: onnxruntime.InferenceSession, ids: list[int]) -> Timed:
    inputs = {"ids": np.array([ids], dtype=np.int64)}
    start = time.thread_time()
    states = session.run(None, inputs)[0]
    seconds = time.thread_time() - start
    vector = states[0].mean(axis=0)
    return seconds, vector / np.linalg.norm(vector)


def race(
    sides: dict[str, Callable[[list[int]], Timed]], ids: list[int], rounds: int
) -> str:
    results: dict[str, list[Timed]] = {"sooner": [], "float32": [], "int8": []}
    for _ in range(rounds):
        for name, run in sides.items():
            results[name.split("-")[0]] += [run(ids) for _ in range(BURST)]
    (ours, vector), (full, truth), (small, rough) = (
        min(results[name], key=lambda timed: timed[0])
        for name in ["sooner", "float32", "int8"]
    )
    return (
        f"| {len(ids)} | {ours * 1e3:.2f} | {full * 1e3:.2f} | {small * 1e3:.2f} "
        f"| {full / ours:.2f} | {small / ours:.2f} | {vector @ truth:.4f} | {rough @ truth:.4f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model", help="a name on Hugging Face, or a folder, with mean pooling"
    )
    parser.add_argument("--rounds", type=int, default=20)
    args = parser.parse_args()

    sooner = Sooner(args.model)
    with sooner.process, tempfile.TemporaryDirectory() as scratch:
        hello = sooner.read()
        export(hello["folder"], Path(scratch))
        sides: dict[str, Callable[[list[int]], Timed]] = {"sooner": sooner.run}
        sides |= {
            p.stem: partial(run_onnx, load(p)) for p in Path(scratch).glob("*.onnx")
        }
        ids = (
            Tokenizer.from_file(str(Path(hello["folder"], "tokenizer.json")))
            .encode(TEXT)
            .ids
        )

        print(
            f"{args.model}: kernel {hello['kernel']}, ONNX Runtime {onnxruntime.__version__}"
        )
        print(
            "| Tokens | Sooner, ms | float32, ms | int8, ms | float32 / Sooner | int8 / Sooner",
            end=" ",
        )
        print("| Sooner's cosine | int8's cosine |\n" + "|---" * 8 + "|")
        for n in LENGTHS:
            print(race(sides, ids[: n - 1] + ids[-1:], args.rounds), flush=True)


if __name__ == "__main__":
    main()
