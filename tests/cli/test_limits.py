import numpy as np
import pytest


def of_rank(rank):
    return "float" + str([2] + [1] * (rank - 2) + [3])


def test_the_highest_rank_runs(ingot, model):
    x = np.arange(6, dtype=np.float32).reshape([2] + [1] * 30 + [3])
    np.save("x.npy", x)
    turn = model(f"turn ({of_rank(32)} x) => (float[] y) {{ t = Transpose(x) y = Add(t, t) }}")
    ingot("run", turn, "-i", "x.npy", "-o", ".")
    np.testing.assert_array_equal(np.load("output_0.npy"), 2 * x.T)


@pytest.mark.parametrize(
    "graph, place",
    [
        (f"({of_rank(33)} x) => (float[] y) {{ y = Neg(x) }}", 'input "x"'),
        (f"({of_rank(32)} x) => (float[] y) <int64[1] a = {{0}}> {{ [grow] y = Unsqueeze(x, a) }}", 'node "grow"'),
        (f"(float[3] x) => (float[] y) <{of_rank(33)} w = {{1, 2, 3, 4, 5, 6}}> {{ y = Add(x, w) }}", '"w"'),
    ],
    ids=["input", "result", "initializer"],
)
def test_a_rank_above_the_limit_names_the_limit(ingot, model, graph, place):
    message = ingot.refusal("build", model("high " + graph), "-o", "a.ingot")
    assert place in message and "33 axes, and the limit is 32" in message


def test_a_type_that_is_not_supported_does_not_hide_the_operators(ingot, model):
    words = model(
        """words (string[2] x) => (string[2] z) {
            s = Constant<value = string[1] {"!"}>()
            y = StringNormalizer(x)
            z = StringConcat(y, s)
        }"""
    )
    message = ingot.refusal("build", words, "-o", "a.ingot")
    assert all(part in message for part in ("type string", "StringNormalizer", "StringConcat"))
