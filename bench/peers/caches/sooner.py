"""Sooner, as a Go package in a process of its own and as the daemon."""

import json
import socket
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent

Hit = tuple[float, str] | None  # the seconds that it took, and its answer


class Package:
    def __init__(self, model: str) -> None:
        self.model = model
        self.process = subprocess.Popen(
            ["go", "run", ".", model], cwd=HERE, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.facts = self.read()

    def read(self) -> Any:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline())

    def order(self, **order: str) -> Any:
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return self.read()

    def store(self, question: str) -> None:
        self.order(store=question)

    def time_hit(self, question: str) -> Hit:
        reply = self.order(ask=question)
        return (reply["seconds"], reply["answer"]) if reply["outcome"] == "semantic" else None


class Daemon:
    def __init__(self, work: Path, like: Package) -> None:
        self.socket = str(work / "sooner.sock")
        subprocess.run(["go", "build", "-o", work / "sooner", "../../../cmd/sooner"], cwd=HERE, check=True)
        self.command = [str(work / "sooner"), "serve", "--upstream", like.facts["upstream"], "--embedder", like.model]
        # With a home of its own it reads none of the user's settings.
        self.env = {"HOME": str(work), "SOONER_SOCKET": self.socket, "SOONER_CACHE_DIR": like.facts["cache"]}
        self.process: subprocess.Popen[bytes] | None = None

    def restart(self) -> None:
        self.stop()
        self.process = subprocess.Popen(self.command, env=self.env, stdout=subprocess.PIPE)
        assert self.process.stdout
        self.process.stdout.readline()  # it is listening
        self.connection = HTTPConnection("sooner")
        self.connection.sock = socket.socket(socket.AF_UNIX)
        self.connection.sock.connect(self.socket)
        while True:
            self.connection.request("GET", "/readyz")
            response = self.connection.getresponse()
            state = response.read().decode()
            if response.status == 200:
                return
            if "loading" not in state:
                raise RuntimeError(state)
            time.sleep(0.05)

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.communicate()
            self.process = None

    def ask(self, question: str, cache_control: str) -> tuple[str | None, str]:
        body = json.dumps({"model": "any", "messages": [{"role": "user", "content": question}]})
        self.connection.request("POST", "/v1/chat/completions", body, {"Cache-Control": cache_control})
        response = self.connection.getresponse()
        return response.getheader("Sooner-Decision"), json.load(response)["choices"][0]["message"]["content"]

    def store(self, question: str) -> None:
        self.ask(question, "no-cache")

    def time_hit(self, question: str) -> Hit:
        began = time.perf_counter()
        outcome, answer = self.ask(question, "no-store")
        return (time.perf_counter() - began, answer) if outcome == "semantic" else None
