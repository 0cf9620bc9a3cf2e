"""--plugin functions.onnx: the default domain, optional inputs, and where an error is said to be."""

import numpy as np
import pytest

QUICK = ("--time-limit", 0)
FUNCTIONS = """g (float[1] x) => (float[1] y) { y = Identity(x) }
    <domain: "", opset_import: ["": 20]>
    Shift_TRT (x, amount) => (y) {
        is_given = OptionalHasElement(amount)
        y = If (is_given) <
            then_branch = given () => (float[] moved) { moved = Add(x, amount) },
            else_branch = absent () => (float[] negated) { negated = Neg(x) }
        >
    }
    <domain: "", opset_import: ["": 20]>
    Square (x) => (y) { [product] y = MatMul(x, x) }
    <domain: "", opset_import: ["": 20]>
    Outer (x) => (y) { [middle] y = Square(x) }
    <domain: "", opset_import: ["": 20]>
    Odd (x) => (y) { [strange] y = Unheard(x) }"""


@pytest.fixture
def plugin(model):
    return "--plugin", model(FUNCTIONS, "functions.onnx")


@pytest.mark.parametrize(
    ("call", "expected"),
    [("(x, x)", [2, -4]), ("(x)", [-1, 2]), ('(x, "", "")', [-1, 2]), ('<plugin_version = "1"> (x, x)', [2, -4])],
)
def test_a_function_of_the_default_domain_takes_optional_inputs(ingot, model, plugin, call, expected):
    path = model(f"g (float[2] x) => (float[2] y) {{ y = Shift_TRT {call} }}")
    ingot("build", path, "-o", "a.ingot", *plugin, *QUICK)
    np.save("x.npy", np.array([1, -2], np.float32))
    ingot("run", "a.ingot", "-i", "x.npy", "-o", "out")
    assert np.load("out/output_0.npy").tolist() == expected


@pytest.mark.parametrize(
    ("name", "inner"),
    [("Square", '"product" (MatMul): inner sizes differ'), ("Outer", '"product" (MatMul)'), ("Odd", '"strange"')],
)
def test_an_error_inside_a_function_names_the_models_node(ingot, model, plugin, name, inner):
    path = model(f"g (float[2, 3] x) => (float[] y) {{ [head] y = {name}(x) }}")
    message = ingot.refusal("build", path, "-o", "a.ingot", *plugin, *QUICK)
    assert f'node "head" ({name}), in its function at node {inner}' in message


def test_an_error_in_a_run_names_the_models_node_too(ingot, model, plugin):
    path = model("g (float[2, n] x) => (float[] y) { [head] y = Outer(x) }")
    ingot("build", path, "-o", "a.ingot", *plugin, *QUICK)
    np.save("x.npy", np.ones((2, 3), np.float32))
    message = ingot.refusal("run", "a.ingot", "-i", "x.npy")
    assert 'node "head" (Outer), in its function at node "product" (MatMul): inner sizes differ' in message
