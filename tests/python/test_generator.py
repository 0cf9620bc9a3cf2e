"""The generator gives the tokens that ONNX Runtime does without a cache."""

import numpy as np
import onnx
import pytest
from python_support import DENSE, build, model, refused
from toy_decoder import CAPACITY, SPELLINGS, VOCABULARY, Oracle, counting_from_its_cache, toy_decoder, whole_prompt

import ingot
from accuracy import relative_error

PROMPTS = [[5, 900, 7], list(range(100, 123)), [1099], [8, 8, 8, 1]]


def generator_of(decoder, **options):
    onnx.save(decoder, "model.onnx")
    return ingot.Generator(".", **({"max_length": CAPACITY, "time_limit": 0} | options))


@pytest.mark.parametrize(("spelling", "window"), [*((name, 1000) for name in SPELLINGS), ("concat", 5), ("grouped", 5)])
def test_a_ragged_batch_is_decoded_in_place(spelling, window):
    generator = generator_of(toy_decoder(spelling, window), max_batch=3, prompt_chunk=20)
    assert generator.updates_in_place
    oracle = Oracle(window=window)
    assert generator.generate(PROMPTS, max_tokens=12) == [oracle.greedy(prompt, 12) for prompt in PROMPTS]


def test_a_bias_that_is_no_causal_mask_keeps_the_models_own_attention():
    generator = generator_of(toy_decoder("concat", slope=-0.3), max_batch=3, prompt_chunk=7)
    assert not generator.updates_in_place
    oracle = Oracle(slope=-0.3)
    assert generator.generate(PROMPTS, max_tokens=12) == [oracle.greedy(prompt, 12) for prompt in PROMPTS]


def test_a_bias_by_distance_is_in_place_where_tokens_come_one_by_one():
    generator = generator_of(toy_decoder("concat", window=20, slope=-0.3), max_batch=3, prompt_chunk=1)
    assert generator.updates_in_place
    oracle = Oracle(window=20, slope=-0.3)
    assert generator.generate(PROMPTS, max_tokens=12) == [oracle.greedy(prompt, 12) for prompt in PROMPTS]
    by_position = toy_decoder("concat", slope=-0.3)
    next(node for node in by_position.graph.node if node.output == ["real_distance"]).input[0] = "keys"
    assert not generator_of(by_position, prompt_chunk=1).updates_in_place


@pytest.mark.parametrize(("slope", "chunk"), [(0, 1), (0, 2), (-0.3, 2)])
def test_a_model_without_position_ids_batches_prompts_of_different_lengths(slope, chunk):
    generator = generator_of(
        counting_from_its_cache(toy_decoder("concat", slope=slope)), max_length=40, max_batch=4, prompt_chunk=chunk
    )
    oracle = Oracle(slope=slope)
    assert generator.updates_in_place == (slope == 0)
    prompts = [PROMPTS[0], PROMPTS[1], PROMPTS[3]]
    tokens = list(generator.stream(prompts, max_tokens=30))
    for number, prompt in enumerate(prompts):
        want = oracle.greedy(prompt, min(30, 40 - len(prompt)))
        assert [token.id for token in tokens if token.prompt == number] == want
    assert {token.prompt for token in tokens[:50]} == {0, 1, 2}


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_in_16_bits_each_token_is_among_the_likeliest(precision):
    generator = generator_of(toy_decoder("concat"), precision=precision)
    (tokens,) = generator.generate(PROMPTS[1:2], max_tokens=20)
    logits = Oracle().logits(PROMPTS[1] + tokens)[len(PROMPTS[1]) - 1 : -1]
    assert generator.updates_in_place
    assert np.all(
        logits[np.arange(20), tokens] >= logits.max(1) - (0.3 if precision == "bf16" else 0.03) * logits.std()
    )


def test_a_sequence_ends_at_a_stop_token_or_at_the_end_of_the_cache():
    generator = generator_of(toy_decoder("grouped"), max_length=30, max_batch=2)
    short, long = (Oracle().greedy(prompt, 30 - len(prompt)) for prompt in PROMPTS[:2])
    assert generator.generate(PROMPTS[:2]) == [short, long]
    stop = next(token for token in short[9:] if token not in long)
    assert generator.generate(PROMPTS[:2], stop_tokens=[stop]) == [short[: short.index(stop) + 1], long]
    assert generator.generate(PROMPTS[:1], max_tokens=0) == [[]]


@pytest.mark.parametrize("spelling", ["concat", "grouped"])
def test_no_sequence_outgrows_the_models_table_of_positions(spelling):
    generator = generator_of(toy_decoder(spelling), max_length=500, max_batch=2)
    assert generator.max_length == CAPACITY
    want = [Oracle().greedy(prompt, CAPACITY - len(prompt)) for prompt in PROMPTS[:2]]
    assert generator.generate(iter(PROMPTS[:2])) == want
    with refused(ingot.ErrorCode.invalid_argument, "has 70 tokens, which leaves no room in a sequence of at most 64"):
        generator.generate([[1] * 70])


def test_a_dropped_request_leaves_no_trace():
    generator = generator_of(toy_decoder("grouped"))
    dropped = generator.stream(PROMPTS[1:2])
    assert next(dropped) == (0, *Oracle().greedy(PROMPTS[1], 1))
    assert generator.generate(PROMPTS[:1], max_tokens=5) == [Oracle().greedy(PROMPTS[0], 5)]
    with refused(ingot.ErrorCode.invalid_argument, "a later request"):
        next(dropped)


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 1), (4, 1), (0, 0.6), (6, 0.8)])
def test_samples_follow_the_models_distribution(top_k, top_p):
    temperature, draws = 1.5, 1500
    logits = np.float64(Oracle().logits(PROMPTS[0])[-1])
    order = np.argsort(-logits)[: top_k or VOCABULARY]
    chances = np.exp((logits[order] - logits.max()) / temperature)
    chances[np.cumsum(chances) - chances >= top_p * chances.sum()] = 0
    expected = np.bincount(order, draws * chances / chances.sum(), VOCABULARY)

    generator = generator_of(toy_decoder("grouped"), max_length=8, max_batch=50)

    def sample(count, seed):
        how = ingot.Sampling(temperature=temperature, top_k=top_k, top_p=top_p, seed=seed)
        return np.ravel(generator.generate(PROMPTS[:1] * count, max_tokens=1, sampling=how))

    tokens = sample(draws, 1)
    counts = np.bincount(tokens, minlength=VOCABULARY)
    assert not counts[expected == 0].any()
    assert np.all(abs(counts - expected)[order[:10]] <= 4 * np.sqrt(expected[order[:10]]))
    assert list(sample(40, 1)) == list(tokens[:40]) != list(sample(40, 2))


def test_bad_requests_and_models_are_refused_by_cause():
    generator = generator_of(toy_decoder("scatter"), max_length=500)
    assert generator.max_length == CAPACITY
    for prompts, request, cause in [
        ([[1] * CAPACITY], {}, "has 64 tokens, which leaves no room"),
        ([[1], []], {}, "prompt 1 is empty"),
        ([[VOCABULARY]], {}, "the vocabulary has 1100"),
        ([1, 2], {}, "not lists of token ids"),
        ([[1]], {"sampling": ingot.Sampling(top_p=0)}, "top_p is 0"),
        ([[1]], {"sampling": ingot.Sampling(temperature=-1)}, "the temperature is -1"),
        ([[1]], {"encoder_inputs": {"x": np.zeros(1)}}, "the model has none"),
    ]:
        with refused(ingot.ErrorCode.invalid_argument, cause):
            generator.generate(prompts, **request)
    with refused(ingot.ErrorCode.invalid_model, "no decoder"):
        generator_of(onnx.load_from_string(model(DENSE)))
    broken = toy_decoder("grouped")
    next(each for each in broken.graph.initializer if each.name == "gain").raw_data = np.full(64, np.nan, "f").tobytes()
    with refused(ingot.ErrorCode.invalid_model, "NaN"):
        generator_of(broken).generate([[1]])


@pytest.mark.parametrize("spelling", ["grouped", "scatter"])
def test_an_engine_updates_a_cache_whose_input_and_output_are_one_tensor(spelling):
    engine = build(toy_decoder(spelling).SerializeToString(), device="cpu")
    context, tokens = engine.create_context(), PROMPTS[1]
    caches = {part: np.full((1, 2, CAPACITY, 16), np.nan, np.float32) for part in ("key", "value")}
    for start, end in (0, 20), (20, 21), (21, 22):
        known = {f"past_key_values.0.{part}": cache for part, cache in caches.items()}
        known |= {"input_ids": [tokens[start:end]], "position_ids": [range(start, end)], "attention_mask": [[1] * end]}
        known |= {"starts": [start], "ends": [end]}
        inputs = {given.name: np.asarray(known[given.name]) for given in engine.inputs}
        logits = context.run(inputs, {f"present.0.{part}": cache for part, cache in caches.items()})["logits"]
        assert relative_error(logits[0], Oracle().logits(tokens[:end])[start:]) < 1e-5
    # Other inputs that overlap an output are first copied into the context's own memory.
    together, apart = engine.create_context(), engine.create_context()
    together.run(inputs, {f"present.0.{part}": cache for part, cache in caches.items()})
    apart.run(inputs, {f"present.0.{part}": cache.copy() for part, cache in caches.items()})
    assert together.memory_bytes == apart.memory_bytes


@pytest.mark.parametrize(("weights", "least", "most"), [("int8", 1e-3, 2e-2), ("int4", 2e-2, 0.3)])
def test_quantised_weights_keep_their_option_in_the_engine(weights, least, most):
    engine = build(toy_decoder("concat").SerializeToString(), weights=weights)
    for tokens in PROMPTS[1:3]:
        logits = engine.run(whole_prompt(tokens))["logits"]
        assert least < relative_error(logits[0], Oracle().logits(tokens)) < most
    assert np.array_equal(ingot.Engine.from_bytes(engine.to_bytes()).run(whole_prompt(tokens))["logits"], logits)
    with refused(ingot.ErrorCode.invalid_argument, "quantised weights go with neither"):
        build(DENSE, weights=weights, precision="fp16", max_error=0.1)


def test_int4_weights_are_fitted_best_where_a_norms_gains_are_large():
    random = np.random.default_rng(1)
    x, weights = (random.standard_normal(shape, np.float32) for shape in ((50, 128), (128, 200)))
    gains = np.where(np.arange(128) % 32 == 5, 20, 1).astype(np.float32)

    def error(is_stored):
        inputs = {"x": x} if is_stored else {"x": x, "gains": gains}
        declared = ", ".join(f"float{list(value.shape)} {name}" for name, value in inputs.items())
        proto = onnx.load_from_string(
            model(f"g ({declared}) => (float[50, 200] y) {{ scaled = Mul(x, gains)  y = MatMul(scaled, weights) }}")
        )
        stored = {"weights": weights} | ({"gains": gains} if is_stored else {})
        proto.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in stored.items())
        return relative_error(build(proto.SerializeToString(), weights="int4").run(inputs)["y"], x * gains @ weights)

    assert error(True) < 0.85 * error(False)
