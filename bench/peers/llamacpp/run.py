"""Run the daemon in front of two real llama.cpp servers. This is the part "llamacpp" of bench/peers.

It fails if an outcome is not the expected one, if a hit differs from the answer that was stored, or if
Sooner's token counts differ from the servers' own.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx2
from convert import convert
from huggingface_hub import snapshot_download
from openai import OpenAI

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROOT = Path(__file__).resolve().parents[3]

BRIEF = "Answer in one short sentence."
CATALOGUE = (
    " ".join(f"Aisle {n} of the shop holds the goods numbered {n}00 to {n}99." for n in range(1, 41)) + " " + BRIEF
)
HARD = "Design a rate limiter for 50 servers that survives a network partition, and explain the trade-offs."

# A label, the model, the system prompt, the question, whether it is streamed, and the expected outcome.
STEPS = [
    ("first time", "small", BRIEF, "What is the capital of France?", False, "direct"),
    ("again", "small", BRIEF, "What is the capital of France?", False, "exact"),
    ("again", "small", BRIEF, "What is the capital of France?", True, "exact"),
    ("reworded", "small", BRIEF, "Tell me the capital of France.", True, "semantic"),
    ("near miss", "small", BRIEF, "What is the capital of Spain?", True, "direct"),
    ("again", "small", BRIEF, "What is the capital of Spain?", False, "exact"),
    ("reworded", "small", BRIEF, "Tell me the capital of Spain.", False, "semantic"),
    ("easy, on `auto`", "auto", BRIEF, "Hello!", True, "small"),
    ("hard, on `auto`", "auto", BRIEF, HARD, True, "large"),
    ("long system prompt", "small", CATALOGUE, "What does aisle 7 hold?", True, "direct"),
    ("the same, another question", "small", CATALOGUE, "Where is number 1250?", True, "direct"),
]


def start(cleanup: ExitStack, command: list[str], work: Path, ready_path: str) -> str:
    """Starts a server on a free port, and returns its URL once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = work / f"{port}.log"
    # The user's own settings and keys stay out of it.
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OPENAI_", "LLAMA_", "SOONER_API_", "SOONER_LARGE_"))
    }
    with log.open("w") as out:
        process = subprocess.Popen([word.format(port=port) for word in command], stdout=out, stderr=out, env=env)
    cleanup.enter_context(process)
    cleanup.callback(process.terminate)
    url = f"http://127.0.0.1:{port}"
    while process.poll() is None:
        time.sleep(0.2)
        try:
            if httpx2.get(url + ready_path).is_success:
                return url
        except httpx2.TransportError:
            continue
    sys.exit(log.read_text())


def ask(client: OpenAI, model: str, system: str, question: str, stream: bool) -> tuple[str, str, str, float, float]:
    """Returns the outcome, the model that answered, the text, and the seconds to its start and its end."""
    began = time.perf_counter()
    response = client.chat.completions.with_raw_response.create(
        model=model,
        messages=[{"role": "system", "content": system}, {"role": "user", "content": question}],
        temperature=0,
        max_tokens=64,
        stream=stream,
    )
    text, first = "", 0.0
    for part in response.parse() if stream else [response.parse()]:
        text += (part.choices[0].delta if stream else part.choices[0].message).content or ""
        if text and not first:
            first = time.perf_counter() - began
    return response.headers["Sooner-Decision"], part.model, text, first, time.perf_counter() - began


def computed_by(server: str) -> int:
    """The prompt tokens that a llama.cpp server has not found in its prefix cache."""
    lines = httpx2.get(server + "/metrics").text.splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("llamacpp:prompt_tokens_total"))


def tour(http: httpx2.Client, servers: list[str]) -> list[str]:
    client = OpenAI(base_url="http://sooner/v1", api_key="none", http_client=http, max_retries=0)
    ask(client, "small", "", "Hi", True)  # the SDK builds its types on first use
    ask(client, "large", "", "Hi", False)

    def counts() -> list[int]:
        tokens = http.get("http://sooner/sooner/stats").json()["tokens"]
        return [tokens["input"], tokens.get("cached_input", 0), tokens["output"], sum(map(computed_by, servers))]

    print("| Step | Form | Outcome | First token | Whole | Prompt tokens | Of those, cached | Output |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    faults, stored = [], ""
    for label, model, system, question, stream, expected in STEPS:
        before = counts()
        outcome, answerer, text, first, whole = ask(client, model, system, question, stream)
        prompt, cached, output, computed = (now - then for now, then in zip(counts(), before))
        form = "streamed" if stream else "plain"
        print(
            f"| {label} | {form} | {outcome} | {1000 * first:,.0f} ms | {1000 * whole:,.0f} ms | {prompt:,} | {cached:,} | {output} |"
        )
        print(f"{question!r} -> {answerer}: {text!r}", file=sys.stderr)
        if outcome not in ("exact", "semantic"):
            stored = text
        checks = {
            f"the outcome is {outcome}": outcome == expected,
            f"{answerer} answered": answerer == ("large" if expected == "large" else "small"),
            "the text is empty, or not the stored one": text and text == stored,
            f"llama.cpp computed {computed} prompt tokens": computed == prompt - cached,
        }
        faults += [f"{question!r}: {fault}" for fault, holds in checks.items() if not holds]
    return faults


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        work = Path(folder)
        weights, binary, daemon_socket = (str(work / name) for name in ["gguf", "sooner", "sock"])
        files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
        convert(Path(snapshot_download(MODEL, allow_patterns=files)), Path(weights))
        subprocess.run(["go", "build", "-o", binary, "./cmd/sooner"], cwd=ROOT, check=True)
        subprocess.run([binary, "fetch", "--config", os.devnull], check=True, stdout=sys.stderr)

        llama = ["llama-server", "--model", weights, "--port", "{port}", "--threads", "1", "--metrics", "--alias"]
        small, large = (start(cleanup, [*llama, alias], work, "/health") for alias in ["small", "large"])
        serve = [binary, "serve", "--config", os.devnull, "--data-dir", folder, "--socket", daemon_socket]
        serve += [
            "--upstream",
            small + "/v1",
            "--large-upstream",
            large + "/v1",
            "--small",
            "small",
            "--large",
            "large",
        ]
        start(cleanup, [*serve, "--listen", "127.0.0.1:{port}"], work, "/readyz")
        faults = tour(httpx2.Client(transport=httpx2.HTTPTransport(uds=daemon_socket), timeout=300), [small, large])
        subprocess.run([binary, "stats", "--socket", daemon_socket], check=True, stdout=sys.stderr)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
