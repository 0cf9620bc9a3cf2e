"""test_tensorrt.py runs these in a process of their own, with INGOT_TENSORRT=8."""

# ruff: noqa: F811
import numpy as np
from python_support import DENSE, X, Y
from test_tensorrt import addresses, context_for, logger, prepare  # noqa: F401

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
