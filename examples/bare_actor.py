"""An actor that needs neither a3c-lab nor TensorFlow, written from docs/wire-format.md.

    python examples/bare_actor.py ADDRESS  # as the run prints it

It plays one environment of vector observations and discrete actions, on the default network.
"""

import os
import sys
import time
from typing import Any

import gymnasium
import msgpack
import numpy as np
import zmq

KINDS = {"b": "bool", "i": "int32", "f": "float32"}
socket: zmq.Socket = zmq.Context().socket(zmq.DEALER)
socket.linger, socket.rcvtimeo = 0, 120_000
socket.connect(sys.argv[1])


def ask(*request: bytes) -> list[bytes]:
    socket.send_multipart(request)
    if (answer := socket.recv_multipart()) == [b"end"]:
        sys.exit()
    return answer


def pack(column: list[Any]) -> dict[str, Any]:
    array = np.array(column)[:, np.newaxis]  # [T, B, ...], where B is 1
    kind = KINDS[array.dtype.kind]
    return {"dtype": kind, "shape": array.shape, "data": array.astype(kind).tobytes()}


def output(torso: str, head: str, x: np.ndarray) -> np.ndarray:
    for layer in sorted(
        {n.rpartition("/")[0] for n in weights if n.startswith(f"policy/{torso}/")}
    ):
        x = np.tanh(x @ weights[f"{layer}/kernel"] + weights[f"{layer}/bias"])
    return x @ weights[f"policy/{head}/kernel"] + weights[f"policy/{head}/bias"]


def value(observation: np.ndarray) -> float:
    return output("value_torso", "value", observation)[0]


weights: dict[str, np.ndarray]
tag, env, score, length = b"", None, 0.0, 0
while True:
    answer = ask(b"weights", tag)
    if answer[0] == b"weights":
        tag, message = answer[1], msgpack.unpackb(answer[2])
        weights = {
            name: np.frombuffer(array["data"], "<f4").reshape(array["shape"])
            for name, array in message["weights"].items()
        }
    elif not tag:
        time.sleep(0.1)
        continue
    if env is None:
        settings = message["setup"]["env"]
        env = gymnasium.make(gymnasium.spec(settings["id"]), **settings["kwargs"])
        observation, _ = env.reset()

    steps: list[dict[str, Any]] = []
    episodes = []
    while len(steps) < message["setup"]["trainer"]["rollout_length"]:
        logits = output("torso", "logits", observation)
        action = np.argmax(logits + np.random.gumbel(size=len(logits)))
        step: dict[str, Any] = {
            "observations.0": observation,
            "actions.0": action,
            "starts": length == 0,
        }
        step |= {"log_probs": logits[action] - np.logaddexp.reduce(logits)}
        step |= {"values": value(observation)}
        observation, reward, terminated, truncated, _ = env.step(action)
        step |= {"rewards": float(reward), "terminated": terminated, "truncated": truncated}
        steps.append(step | {"next_values": 0.0 if terminated else value(observation)})
        score, length = score + float(reward), length + 1
        if terminated or truncated:
            episodes.append({"score": score, "length": length})
            (observation, _), score, length = env.reset(), 0.0, 0

    columns = {name: [step[name] for step in steps] for name in steps[0]}
    columns["observations.0"].append(observation)
    rollout = {"format": 1, "actor": f"bare {os.getpid()}", "version": message["version"]}
    rollout |= {"steps": {name: pack(column) for name, column in columns.items()}}
    answer = ask(b"rollout", msgpack.packb(rollout | {"episodes": episodes}))
    while answer == [b"held"]:
        answer = ask(b"wait")
