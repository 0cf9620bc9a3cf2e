"""Times the generator's own loop.

generation.py gpu FOLDER [--large]     a Llama of 1B, and one of 8B, which are written into FOLDER
generation.py cpu FOLDER [--threads N] a folder from onnxruntime-genai's builder, beside onnxruntime-genai
generation.py perplexity MODEL TEXT    what quantised weights cost a model that Optimum exported
"""

import argparse
import concurrent.futures
import statistics
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import ingot
import tools_path  # noqa: F401
from decoders import LLAMA_1B, LLAMA_8B, write_llama

TIMED_TOKENS = 65


def step_ms(steps: Iterable[object]) -> float:
    """From the first token to the last."""
    times = [time.perf_counter() for _ in steps]
    return 1000 * (times[-1] - times[0]) / (len(times) - 1)


def prompt_of(held: int) -> list[int]:
    """So many are held on average while the tokens are timed."""
    return [1000 + 37 * i % 9000 for i in range(held - TIMED_TOKENS // 2)]


def time_generator(generator: ingot.Generator, held: int, batch: int = 1, **request: Any) -> tuple[float, float]:
    """The time until the first token, and that of a step."""
    start = time.perf_counter()
    tokens = generator.stream([prompt_of(held)] * batch, max_tokens=TIMED_TOKENS, **request)
    each_step = step_ms(token for token in tokens if token.prompt == 0)
    return 1000 * (time.perf_counter() - start) - each_step * (TIMED_TOKENS - 1), each_step


def time_on_gpu(folder: Path, is_large: bool) -> list[ingot.Generator]:
    cases: list[tuple[str, dict[str, Any], list[int]]] = [
        ("1B", {}, [1024, 8000]),
        ("1B", {"weights": "int4"}, [1024]),
        ("1B", {"max_batch": 16}, [1024]),
        *([("8B", {}, [1024])] if is_large else []),
    ]
    for name, llama in ("1B", LLAMA_1B), ("8B", LLAMA_8B):
        if any(case[0] == name for case in cases) and not (folder / name / "model.onnx").exists():
            print(f"{name}: a token reads {write_llama(llama, folder / name) / 1e9:.3f} GB of weights")

    def build(case: tuple[str, dict[str, Any], list[int]]) -> ingot.Generator:
        return ingot.Generator(
            folder / case[0], device="cuda", precision="fp16", max_length=8192, time_limit=0, **case[1]
        )

    with concurrent.futures.ThreadPoolExecutor() as pool:
        generators = list(pool.map(build, cases))
    for (name, options, lengths), generator in zip(cases, generators, strict=True):
        for held in lengths:
            first, step = np.median([time_generator(generator, held, options.get("max_batch", 1)) for _ in range(3)], 0)
            print(f"{name} {options}, {held} held: {step:.3f} ms a step, the first after {first:.0f} ms", flush=True)
    return generators


def time_on_cpu(folder: Path, threads: int, rounds: int) -> None:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    config.overlay(f'{{"model": {{"decoder": {{"session_options": {{"intra_op_num_threads": {threads}}}}}}}}}')
    model = genai.Model(config)
    ours = ingot.Generator(folder, device="cpu", threads=threads, time_limit=0)

    def time_genai(held: int) -> float:
        params = genai.GeneratorParams(model)
        params.set_search_options(do_sample=False, max_length=2048, min_length=2048)
        theirs = genai.Generator(model, params)
        theirs.append_tokens(np.array(prompt_of(held), np.int32))
        return step_ms(theirs.generate_next_token() for _ in range(TIMED_TOKENS))

    for held in 128, 1024:
        times = [(time_generator(ours, held)[1], time_genai(held)) for _ in range(rounds)]
        mine, peer = (1000 / statistics.median(column) for column in zip(*times, strict=True))
        print(f"{held} held: {mine:.1f} tokens/s, onnxruntime-genai {peer:.1f}, {mine / peer:.2f} times", flush=True)


def measure_perplexity(folder: Path, text: Path, pieces: int, length: int = 512) -> None:
    import tokenizers

    ids = np.array(tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text.read_text()).ids)
    for weights in "as_given", "int8", "int4":
        engine = ingot.build(folder / "model.onnx", weights=weights, time_limit=0)
        empty: dict[str, Any] = {
            given.name: np.zeros((1, given.shape[1], 0, given.shape[3]), np.float32)
            for given in engine.inputs
            if given.name.startswith("past")
        }
        losses = []
        for piece in ids[: pieces * length].reshape(-1, 1, length):
            inputs = {
                "input_ids": piece,
                "attention_mask": np.ones_like(piece),
                "position_ids": np.arange(length)[None],
            }
            logits = engine.run(inputs | empty)["logits"][0, :-1]
            logits -= logits.max(1, keepdims=True)
            losses.append(np.log(np.exp(logits).sum(1)) - logits[np.arange(length - 1), piece[0, 1:]])
        print(f"{weights}: perplexity {np.exp(np.mean(losses)):.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["gpu", "cpu", "perplexity"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("text", type=Path, nargs="?")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="of timing, or pieces of 512 tokens")
    args = parser.parse_args()
    if args.what == "gpu":
        time_on_gpu(args.folder, args.large)
    elif args.what == "cpu":
        time_on_cpu(args.folder, args.threads, args.rounds)
    else:
        measure_perplexity(args.folder, args.text, args.rounds)


if __name__ == "__main__":
    main()
