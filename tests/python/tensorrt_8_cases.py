"""test_tensorrt.py runs these in a process of their own, with INGOT_TENSORRT=8."""

# ruff: noqa: F811
import numpy as np
import pytest
from python_support import DENSE, X, Y
from test_tensorrt import addresses, context_for, logger, prepare  # noqa: F401
from test_tensorrt_layers import Case, normal

import ingot.tensorrt as trt


def test_a_script_in_the_style_of_8(logger):
    builder, network, config = prepare(logger)
    config.max_workspace_size = 1 << 20
    network.get_input(0).shape = [2, 2]
    with builder.build_engine(network, config) as engine, engine.create_execution_context() as context:
        arrays = [
            np.zeros(engine.get_binding_shape(name), trt.nptype(engine.get_binding_dtype(name))) for name in engine
        ]
        assert [engine.binding_is_input(index) for index in range(engine.num_bindings)] == [True, False]
        assert trt.volume(engine.get_binding_shape(engine.get_binding_index("y"))) == 6
        arrays[0][:] = X
        for execute in context.execute_v2, lambda addresses: context.execute_async_v2(addresses, stream_handle=0):
            arrays[1][:] = 0
            assert execute([array.ctypes.data for array in arrays])
            assert arrays[1].tolist() == Y


def test_a_batch_sizes_the_inputs_that_were_given_no_shape(logger):
    context = context_for(logger, DENSE)
    for execute, batch in (context.execute, 2), (context.execute_async, 1):
        y = np.zeros((2, 3), np.float32)
        assert execute(batch, addresses(X, y)) and y.tolist() == Y[:batch] + [[0, 0, 0]] * (2 - batch)
    assert not context.execute(0, addresses(X, y)) and "the batch is 0" in logger.problems.pop()
    assert context.set_input_shape("x", (1, 2)) and context.execute(2, addresses(X, y)) and not y[1].any()
    assert "is ignored" in logger.problems.pop()


def test_a_shape_is_a_copy_that_can_be_changed(logger):
    context = context_for(logger, DENSE)
    shape = context.engine.get_binding_shape(0)
    shape[0] = 2
    assert context.set_binding_shape(0, shape)
    shape[0] = 3
    assert (context.get_binding_shape(0), context.engine.get_binding_shape(0)) == ((2, 2), (-1, 2))
    assert (str(shape), shape[1:]) == ("(3, 2)", (2,))


def advance(op, x, h, c, w, r, wb, rb):
    """One step of a cell, by the equations in TensorRT's header. The weights go by the names of their gates."""

    def gate(name, reset=1):
        return w[name] @ x + wb[name] + reset * (r[name] @ h + rb[name])

    def sigmoid(name):
        return 1 / (1 + np.exp(-gate(name)))

    if op == "LSTM":
        c = sigmoid("FORGET") * c + sigmoid("INPUT") * np.tanh(gate("CELL"))
        return sigmoid("OUTPUT") * np.tanh(c), c
    if op == "GRU":
        return (1 - sigmoid("UPDATE")) * np.tanh(gate("HIDDEN", sigmoid("RESET"))) + sigmoid("UPDATE") * h, c
    return np.maximum(gate("INPUT"), 0), c


@pytest.mark.parametrize(
    "op, gates, directions",
    [("LSTM", "INPUT OUTPUT FORGET CELL", 2), ("GRU", "UPDATE RESET HIDDEN", 1), ("RELU", "INPUT", 2)],
)
def test_a_recurrent_layer_of_two_levels_with_states_and_lengths(logger, op, gates, directions):
    case, x, lengths = Case(logger, flags=1), normal(2, 4, 5), np.int32([4, 2])
    h, c = normal(2, 2, 2 * directions, 3)
    layer = case.net.add_rnn_v2(case.input(x), 2, 3, 4, trt.RNNOperation[op])
    layer.direction, layer.seq_lengths, layer.hidden_state = directions - 1, case.input(lengths), case.input(h.copy())
    if op == "LSTM":
        layer.cell_state = case.input(c.copy())
    for level in range(2):
        y = np.zeros((2, 4, directions, 3), np.float32)
        for way in range(directions):
            index, shapes = level * directions + way, ((3, x.shape[2]), (3, 3), (3,), (3,))
            w, r, wb, rb = own = [{name: normal(*shape) for name in gates.split()} for shape in shapes]
            for name in gates.split():
                for is_w, matrix, bias in (True, w, wb), (False, r, rb):
                    layer.set_weights_for_gate(index, trt.RNNGateType[name], is_w, matrix[name])
                    layer.set_bias_for_gate(index, trt.RNNGateType[name], is_w, bias[name])
            for item, length in enumerate(lengths):
                for time in range(length)[:: -1 if way else 1]:
                    h[item, index], c[item, index] = advance(op, x[item, time], h[item, index], c[item, index], *own)
                    y[item, time, way] = h[item, index]
        x = y.reshape(2, 4, -1)
    assert layer.num_outputs == (3 if op == "LSTM" else 2)
    for output in range(layer.num_outputs):
        case.expect(layer, (x, h, c)[output], output)
    case.check(tolerance=1e-4)


def test_caffes_padding_is_the_same_on_both_sides(logger):
    case, x = Case(logger, flags=1), np.arange(6, dtype=np.float32).reshape(1, 1, 1, 6)
    pool = case.net.add_pooling(case.input(x), trt.PoolingType.MAX, (1, 3))
    case.expect(
        pool, [[[[1, 3, 5, 5]]]], stride=(1, 2), pre_padding=(0, 1), padding_mode=trt.PaddingMode.CAFFE_ROUND_UP
    )
    case.check()
