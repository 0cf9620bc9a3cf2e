"""Generates tokens with a language or speech decoder."""

import dataclasses
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ingot import _core
from ingot._engine import native_build_options
from ingot._errors import refusal
from ingot._frameworks import hold, ready_stream
from ingot._options import Path


class Token(NamedTuple):
    prompt: int
    """Its number in the request."""
    id: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sampling:
    """How the next token is chosen. By default it is the likeliest."""

    temperature: float = 0
    top_k: int = 0
    """Samples only among so many of the likeliest tokens. 0: among all."""
    top_p: float = 1
    """Then only among the fewest likeliest ones whose probabilities add up to this."""
    seed: int = 0


class Generator:
    """A decoder, compiled with its KV cache and its sampling. It works on one request at a time."""

    def __init__(
        self,
        path: Path,
        *,
        max_length: int = 2048,
        max_batch: int = 1,
        prompt_chunk: int = 512,
        threads: int = 0,
        **build: Any,
    ) -> None:
        """From a decoder's ONNX file, or a folder as Optimum or onnxruntime-genai's builder writes it.

        Args:
            max_length: The most tokens that a sequence may have, its prompt included.
            max_batch: The sequences that are decoded at once. Further prompts wait for those to end.
            prompt_chunk: A prompt is read this many tokens at a time.
            threads: For a CPU; 0 means all cores.
            build: As for `ingot.build`: device, precision, weights and so on.
        """
        options = native_build_options(build, [])
        self._native = _core.Generator.open(os.fsencode(path), options, max_length, max_batch, prompt_chunk, threads)
        self._request = object()

    @property
    def device(self) -> str:
        return self._native.device()

    @property
    def max_length(self) -> int:
        """It is less than was asked for where the model's own cache or table of positions is."""
        return self._native.max_length()

    @property
    def updates_in_place(self) -> bool:
        """False where the model's attention was not recognised, so that its cache is copied for each token."""
        return self._native.updates_in_place()

    def stream(
        self,
        prompts: Iterable[Iterable[int]],
        *,
        max_tokens: int = 256,
        stop_tokens: Iterable[int] = (),
        sampling: Sampling | None = None,
        encoder_inputs: Mapping[str, Any] | None = None,
    ) -> Iterator[Token]:
        """Yields each new token as it comes. To cancel the request, stop iterating.

        Args:
            prompts: The token ids of each. For an encoder-decoder model, these are what its decoder starts from.
            stop_tokens: Each ends its sequence, and is that sequence's last token.
            encoder_inputs: Tensors by name, each with one row for each prompt.
        """
        try:
            ids = [[operator.index(token) for token in prompt] for prompt in prompts]
        except TypeError:
            raise refusal("the prompts are not lists of token ids", "give [[id, ...]] for one prompt") from None
        how, inputs = sampling or Sampling(), encoder_inputs or {}
        cuda_stream = ready_stream(inputs.values())
        held = {name: hold(name, tensor, cuda_stream) for name, tensor in inputs.items()}
        memories = {name: memory for name, (memory, _) in held.items()}
        stops = [operator.index(token) for token in stop_tokens]
        self._request = request = object()
        self._native.start(
            ids, max_tokens, stops, how.temperature, how.top_k, how.top_p, how.seed % 2**64, memories, cuda_stream
        )
        return self._tokens_of(request)

    def _tokens_of(self, request: object) -> Iterator[Token]:
        while True:
            if self._request is not request:
                raise refusal("a later request has replaced this one", "give each stream a generator of its own")
            if (tokens := self._native.next()) is None:
                return
            yield from map(Token._make, tokens)

    def generate(self, prompts: Iterable[Iterable[int]], **request: Any) -> list[list[int]]:
        """The new tokens of each prompt. It takes the keywords of `stream`."""
        listed = list(prompts)
        results: list[list[int]] = [[] for _ in listed]
        for prompt, token in self.stream(listed, **request):
            results[prompt].append(token)
        return results
