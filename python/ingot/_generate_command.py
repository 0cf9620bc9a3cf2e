"""`ingot generate`: text in and out, with Hugging Face's tokenizer, chat template and audio features."""

import argparse
import json
import os
import sys
import time
import wave
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ingot._errors import Error, refusal
from ingot._generator import Generator, Sampling, Token


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ingot generate", description="Generate text with a decoder.", allow_abbrev=False)
    parser.add_argument(
        "folder", type=Path, metavar="FOLDER", help="as Optimum or onnxruntime-genai's builder writes it"
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--prompt", metavar="TEXT")
    source.add_argument("--audio", metavar="WAV", help="speech for a model such as Whisper, as 16-bit PCM")
    parser.add_argument("--raw", action="store_true", help="continue the prompt, without the chat template")
    for flag, shown, kind, default, meaning in [
        ("--language", "L", str, "en", "of the speech (default: en)"),
        ("--max-tokens", "N", int, 256, "the most new tokens (default: 256)"),
        ("--temperature", "T", float, 0, "0, the default, takes the likeliest token"),
        ("--top-k", "K", int, 0, "sample among so many of the likeliest tokens"),
        ("--top-p", "P", float, 1, "sample among the likeliest tokens that have this much probability"),
        ("--seed", "S", int, 0, "for sampling (default: 0)"),
        ("--device", "D", str, None, "cpu, cuda or cuda:N (default: INGOT_DEVICE, else a GPU, else the CPU)"),
        ("--precision", "P", str, "fp32", "fp32 (default), tf32, fp16 or bf16"),
        ("--weights", "W", str, "as_given", "quantise the weights to int8 or int4"),
        ("--threads", "N", int, 0, "for a CPU (default: all cores)"),
        ("--time-limit", "S", float, None, "seconds of tuning; 0 takes untimed defaults"),
    ]:
        parser.add_argument(flag, metavar=shown, type=kind, default=default, help=meaning)
    return parser


def read_settings(folder: Path) -> dict[str, Any]:
    """What the folder's configuration files say of the model, in one dictionary."""
    settings: dict[str, Any] = {}
    for name in ("config.json", "generation_config.json", "genai_config.json"):
        if (folder / name).exists():
            given = json.loads((folder / name).read_text())
            settings |= {key: value for key, value in given.get("model", given).items() if value is not None}
    return settings


def read_wav(path: str, rate: int) -> Any:
    with wave.open(path) as file:
        if (file.getsampwidth(), file.getframerate()) != (2, rate):
            raise refusal(
                f"it is not 16-bit PCM at {rate} Hz", f"convert it, as with ffmpeg -ar {rate}", f'file "{path}"'
            )
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, file.getnchannels())
    return samples.mean(1, dtype=np.float32) / 32768


def speech_request(args: argparse.Namespace, settings: dict[str, Any], hf: Any) -> tuple[list[int], dict[str, Any]]:
    if not (args.folder / "preprocessor_config.json").exists():
        raise refusal("the model takes no audio", "give --prompt")
    extractor = hf.AutoFeatureExtractor.from_pretrained(args.folder)
    samples = read_wav(args.audio, extractor.sampling_rate)
    if len(samples) > getattr(extractor, "n_samples", len(samples)):
        raise refusal(f"the audio is longer than the model's {extractor.chunk_length} s", "cut it into pieces")
    prompt = [settings["decoder_start_token_id"]]
    if settings.get("is_multilingual"):
        if (language := settings["lang_to_id"].get(f"<|{args.language}|>")) is None:
            raise refusal(f'the model knows no language "{args.language}"', "give a code such as en or fr")
        prompt += [language, settings["task_to_id"]["transcribe"]]
    if "no_timestamps_token_id" in settings:
        prompt.append(settings["no_timestamps_token_id"])
    return prompt, dict(extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="np"))


def text_request(
    args: argparse.Namespace, settings: dict[str, Any], tokenizer: Any
) -> tuple[list[int], dict[str, Any]]:
    if (args.folder / "preprocessor_config.json").exists() and settings.get("is_encoder_decoder"):
        raise refusal("the model's encoder takes no text", "give --audio")
    if settings.get("is_encoder_decoder"):
        return [settings["decoder_start_token_id"]], {"input_ids": np.array([tokenizer.encode(args.prompt)])}
    if args.raw or not tokenizer.chat_template:
        return tokenizer.encode(args.prompt), {}
    chat = [{"role": "user", "content": args.prompt}]
    text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    return tokenizer.encode(text, add_special_tokens=False), {}


def print_text(tokens: Iterable[Token], tokenizer: Any) -> list[float]:
    """Returns when each token came, not counting the time that printing took."""
    ids: list[int] = []
    times, printed, printing = [], 0, 0.0
    for token in tokens:
        now = time.perf_counter()
        times.append(now - printing)
        ids.append(token.id)
        # A character may take several tokens.
        text = tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False).rstrip("\ufffd")
        print(text[printed:], end="", flush=True)
        printed = max(printed, len(text))
        printing += time.perf_counter() - now
    print()
    return times


def generate(args: argparse.Namespace, hf: Any) -> None:
    if not args.folder.is_dir():
        raise refusal("it is no folder", "give the folder that holds the model and its tokenizer", f'"{args.folder}"')
    settings = read_settings(args.folder)
    tokenizer = hf.AutoTokenizer.from_pretrained(args.folder)
    prompt, encoded = speech_request(args, settings, hf) if args.audio else text_request(args, settings, tokenizer)
    limits = ("context_length", "max_target_positions", "max_position_embeddings", "n_positions")
    length = min([len(prompt) + max(args.max_tokens, 1), *(settings[name] for name in limits if name in settings)])
    if len(prompt) >= length:
        raise refusal(f"the prompt has {len(prompt)} tokens, and the model takes {length} in all", "shorten it")
    build = {name: getattr(args, name) for name in ("device", "precision", "weights", "threads", "time_limit")}
    generator = Generator(args.folder, max_length=max(length, 2), **build)

    stops = np.ravel([settings.get("eos_token_id", [])]).astype(int).tolist()
    stops += [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
    sampling = Sampling(temperature=args.temperature, top_k=args.top_k, top_p=args.top_p, seed=args.seed)
    start = time.perf_counter()
    tokens = generator.stream(
        [prompt], max_tokens=args.max_tokens, stop_tokens=stops, sampling=sampling, encoder_inputs=encoded
    )
    times = print_text(tokens, tokenizer)
    summary = f"{len(prompt)} tokens read and {len(times)} written on {generator.device}"
    if times:
        summary += f": the first after {1000 * (times[0] - start):.0f} ms"
    if len(times) > 1:
        summary += f", then {(len(times) - 1) / (times[-1] - times[0]):.1f} tokens/s"
    print(summary, file=sys.stderr)


def main(arguments: list[str]) -> int:
    args = make_parser().parse_args(arguments)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # It would warn that PyTorch is absent.
    try:
        import transformers
    except ImportError:
        print(
            "error: the tokenizer needs transformers; run pip install '.[generate]' in Ingot's source folder",
            file=sys.stderr,
        )
        return 1
    try:
        generate(args, transformers)
    except (Error, OSError, ValueError, EOFError, wave.Error) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
