"""One layer of a Llama, with each spelling of its KV cache, and ONNX Runtime as the oracle."""

import numpy as np
import onnx
import onnxruntime

VOCABULARY, CAPACITY = 1100, 64
PAST = 'float[b, 2, {0}, 16] "past_key_values.0.key", float[b, 2, {0}, 16] "past_key_values.0.value"'
PRESENT = 'float[b, 2, {0}, 16] "present.0.key", float[b, 2, {0}, 16] "present.0.value"'
ROTATED = """
    cos_rows = Gather(whole_cos, position_ids)  cos = Unsqueeze(cos_rows, axis1)
    sin_rows = Gather(whole_sin, position_ids)  sin = Unsqueeze(sin_rows, axis1)
    v_heads = Reshape(v, heads)  v4 = Transpose<perm = [0, 2, 1, 3]>(v_heads)
""" + "".join(
    f"""
    {x}_heads = Reshape({x}, heads)  {x}_plain = Transpose<perm = [0, 2, 1, 3]>({x}_heads)
    {x}_low, {x}_high = Split<axis = 3, num_outputs = 2>({x}_plain)  {x}_negated = Neg({x}_high)
    {x}_swapped = Concat<axis = 3>({x}_negated, {x}_low)
    {x}_cos = Mul({x}_plain, cos)  {x}_sin = Mul({x}_swapped, sin)  {x}4 = Add({x}_cos, {x}_sin)"""
    for x in "qk"
)
JOINED = "y_tokens = Transpose<perm = [0, 2, 1, 3]>(y4)  y = Reshape(y_tokens, joined)"
SPELLINGS = {
    "concat": (
        "int64[b, t] attention_mask, int64[b, s] position_ids, " + PAST.format("p"),
        ROTATED
        + """
        "present.0.key" = Concat<axis = 2>("past_key_values.0.key", k4)
        "present.0.value" = Concat<axis = 2>("past_key_values.0.value", v4)
        all_sizes = Shape("present.0.key")  total = Gather(all_sizes, two)  keys = Range(zero, total, one)
        past_sizes = Shape("past_key_values.0.key")  held = Gather(past_sizes, two)  places = Range(held, total, one)
        queries = Unsqueeze(places, axis1)  distance = Sub(queries, keys)
        is_past = GreaterOrEqual(distance, zero)  is_near = Less(distance, window)  is_causal = And(is_past, is_near)
        mask = Unsqueeze(attention_mask, axes12)  is_token = Cast<to = 9>(mask)  is_seen = And(is_causal, is_token)
        real_distance = Cast<to = 1>(distance)  alibi = Mul(real_distance, slope)  bias = Where(is_seen, BIAS, hidden)
        y4 = Attention(q4, "present.0.key", "present.0.value", bias)"""
        + JOINED,
    ),
    "grouped": (
        "int64[b, t] attention_mask, " + PAST.format("p"),
        """
        count = ReduceSum<keepdims = 0>(attention_mask, axis1)  last = Sub(count, one)  last32 = Cast<to = 6>(last)
        sizes = Shape(attention_mask)  total = Gather(sizes, one)  total32 = Cast<to = 6>(total)
        y, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2, do_rotary = 1, local_window_size = WINDOW>
            (q, k, v, "past_key_values.0.key", "past_key_values.0.value", last32, total32, half_cos, half_sin)""",
    ),
    "scatter": (
        "int64[b] starts, int64[b] ends, int64[b, s] position_ids, " + PAST.format(CAPACITY),
        ROTATED
        + """
        "present.0.key" = TensorScatter("past_key_values.0.key", k4, starts)
        "present.0.value" = TensorScatter("past_key_values.0.value", v4, starts)
        y4 = Attention<is_causal = 1>(q4, "present.0.key", "present.0.value", "", "", "", ends)"""
        + JOINED,
    ),
}


def toy_decoder(spelling, window=1000, slope=0.0):
    inputs, attention = SPELLINGS[spelling]
    attention = attention.replace("WINDOW", str(window)).replace("BIAS", "alibi" if slope else "seen")
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 24, "com.microsoft": 1]>
        toy (int64[b, s] input_ids, {inputs}) => (float[b, s, {VOCABULARY}] logits, {PRESENT.format("t")})
        <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64 window = {{{window}}}, int64[1] axis1 = {{1}},
         int64[2] axes12 = {{1, 2}}, int64[4] heads = {{0, 0, -1, 16}}, int64[3] joined = {{0, 0, 64}},
         float slope = {{{slope}}}, float seen = {{0}}, float hidden = {{-1e30}}> {{
        x = Gather(embedding, input_ids)  normal = RMSNormalization(x, gain)
        q = MatMul(normal, wq)  k = MatMul(normal, wk)  v = MatMul(normal, wv)
        {attention}
        attended = MatMul(y, wo)  mixed = Add(x, attended)  second = RMSNormalization(mixed, gain)
        [gate] gate = MatMul(second, wgate)  up = MatMul(second, wup)
        opening = Sigmoid(gate)  activated = Mul(gate, opening)  gated = Mul(activated, up)
        down = MatMul(gated, wdown)  final = Add(mixed, down)  logits = MatMul(final, head)
    }}""")
    random = np.random.default_rng(1)
    shapes = dict(wq=(64, 64), wk=(64, 32), wv=(64, 32), wo=(64, 64), wgate=(64, 80), wup=(64, 80), wdown=(80, 64))
    shapes |= dict(embedding=(VOCABULARY, 64), head=(64, VOCABULARY))
    weights = {name: random.normal(0, 0.2, shape) for name, shape in shapes.items()} | {
        "gain": random.normal(1, 0.1, 64)
    }
    angles = np.outer(np.arange(CAPACITY), 0.5 ** np.arange(8))
    for name, table in ("cos", np.cos(angles)), ("sin", np.sin(angles)):
        weights |= {f"half_{name}": table, f"whole_{name}": np.tile(table, 2)}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()
    )
    return model


def counting_from_its_cache(model):
    """The "concat" spelling without position_ids, as Whisper and Gemma 3 are."""
    model.graph.input.remove(next(given for given in model.graph.input if given.name == "position_ids"))
    counting = ["ids_sizes = Shape(input_ids)", "added = Gather(ids_sizes, one)", "end = Add(held, added)"]
    counting += ["counted = Range(held, end, one)", "axis0 = Sub(axis1, axis1)"]
    model.graph.node.extend(map(onnx.parser.parse_node, [*counting, "position_ids = Unsqueeze(counted, axis0)"]))
    return model


def whole_prompt(tokens):
    """The inputs of the "concat" spelling, with no cache."""
    ids, empty = np.array([tokens]), np.zeros((1, 2, 0, 16), np.float32)
    past = {"past_key_values.0.key": empty, "past_key_values.0.value": empty}
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.arange(len(tokens))[None]} | past


class Oracle:
    def __init__(self, **variant):
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 3, 1
        self.session = onnxruntime.InferenceSession(toy_decoder("concat", **variant).SerializeToString(), options)

    def logits(self, tokens):
        return self.session.run(["logits"], whole_prompt(tokens))[0][0]

    def greedy(self, prompt, count):
        tokens = list(prompt)
        for _ in range(count):
            tokens.append(int(self.logits(tokens)[-1].argmax()))
        return tokens[len(prompt) :]
