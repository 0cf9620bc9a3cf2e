"""A network: the layers that a parser or the program adds."""

from collections.abc import Iterator, Sequence
from typing import Any

from ingot.tensorrt._callbacks import Logging
from ingot.tensorrt._common import Dims, Weights, Wrapper, as_weights, forwarded
from ingot.tensorrt._enums import DataType, LayerType
from ingot.tensorrt._layers import LAYER_CLASSES, ILayer, ITensor
from ingot.tensorrt._plugins import IPluginV2


class _Scope(Wrapper):
    name = forwarded("getName", "setName")

    def __init__(self, network: "INetworkDefinition", made: Any) -> None:
        self._network, self._native = network, made
        network._scopes[made] = self

    def _add(self, kind: int, first: ITensor, second: ITensor | None = None, /, **settings: Any) -> Any:
        return self._network._layer(self._native.addBoundary(kind, first._native, second and second._native), settings)


class ILoop(_Scope):
    def add_recurrence(self, initial_value: ITensor) -> Any:
        return self._add(LayerType.RECURRENCE, initial_value)

    def add_trip_limit(self, tensor: ITensor, kind: int) -> Any:
        return self._add(LayerType.TRIP_LIMIT, tensor, kind=kind)

    def add_iterator(self, tensor: ITensor, axis: int = 0, reverse: bool = False) -> Any:
        return self._add(LayerType.ITERATOR, tensor, axis=axis, reverse=reverse)

    def add_loop_output(self, tensor: ITensor, kind: int, axis: int = 0) -> Any:
        return self._add(LayerType.LOOP_OUTPUT, tensor, kind=kind, axis=axis)


class IIfConditional(_Scope):
    def set_condition(self, condition: ITensor) -> Any:
        return self._add(LayerType.CONDITION, condition)

    def add_input(self, input: ITensor) -> Any:
        return self._add(LayerType.CONDITIONAL_INPUT, input)

    def add_output(self, true_subgraph_output: ITensor, false_subgraph_output: ITensor) -> Any:
        return self._add(LayerType.CONDITIONAL_OUTPUT, true_subgraph_output, false_subgraph_output)


class INetworkDefinition(Logging):
    """Each `add_` method returns a layer of its own class, or None after an error."""

    _until_8 = "add_fully_connected add_convolution add_deconvolution add_pooling add_padding add_rnn_v2"

    name = forwarded("getName", "setName")
    flags = forwarded("getFlags")
    has_implicit_batch_dimension = forwarded("hasImplicitBatchDimension")
    num_inputs, num_outputs, num_layers = map(forwarded, ("getNbInputs", "getNbOutputs", "getNbLayers"))

    def __init__(self, builder: Logging, made: Any) -> None:
        self._inherit(builder, made)
        self._builder = builder
        self._tensors: dict[Any, ITensor] = {}
        self._scopes: dict[Any, _Scope] = {}
        self._arrays: dict[Any, dict[str, Weights]] = {}  # By layer. The build reads them.

    @property
    def builder(self) -> Any:
        return self._builder

    def _tensor(self, made: Any) -> ITensor | None:
        return None if made is None else self._tensors.setdefault(made, ITensor(self, made))

    def _layer(self, face: Any, settings: dict[str, Any]) -> Any:
        if face is None:
            return None
        layer = LAYER_CLASSES[ILayer(self, face).type](self, face)
        for key, value in settings.items():
            if value is not None:
                setattr(layer, key, value)
        return layer

    def _add(self, kind: int, inputs: Sequence[ITensor], /, **settings: Any) -> Any:
        return self._layer(self._native.addLayer(kind, [tensor._native for tensor in inputs]), settings)

    def get_flag(self, flag: int) -> bool:
        return bool(self.flags >> flag & 1)

    def get_input(self, index: int) -> ITensor | None:
        return self._tensor(self._native.getInput(index))

    def get_output(self, index: int) -> ITensor | None:
        return self._tensor(self._native.getOutput(index))

    def get_layer(self, index: int) -> ILayer | None:
        """As in TensorRT, it is a plain ILayer until its `__class__` is assigned."""
        face = self._native.getLayer(index)
        return None if face is None else ILayer(self, face)

    def __len__(self) -> int:
        return int(self.num_layers)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> ILayer:
        return ILayer(self, self._native.getLayer(range(len(self))[index]))

    def __iter__(self) -> Iterator[ILayer]:
        return map(self.__getitem__, range(len(self)))

    def mark_output(self, tensor: ITensor) -> None:
        self._native.markOutput(tensor._native)

    def unmark_output(self, tensor: ITensor) -> None:
        self._native.unmarkOutput(tensor._native)

    def remove_tensor(self, tensor: ITensor) -> None:
        self._native.removeTensor(tensor._native)

    def set_weights_name(self, weights: Any, name: str) -> bool:
        return bool(self._native.setWeightsName(as_weights(weights)._plain, name))

    def add_input(self, name: str, dtype: DataType, shape: Sequence[int]) -> ITensor | None:
        return self._tensor(self._native.addInput(name, dtype, Dims(shape)))

    def add_loop(self) -> ILoop:
        return ILoop(self, self._native.addLoop())

    def add_if_conditional(self) -> IIfConditional:
        return IIfConditional(self, self._native.addIfConditional())

    def add_plugin_v2(self, inputs: Sequence[ITensor], plugin: IPluginV2) -> Any:
        return self.add_plugin_v3(inputs, (), plugin)

    def add_plugin_v3(self, inputs: Sequence[ITensor], shape_inputs: Sequence[ITensor], plugin: IPluginV2) -> Any:
        tensors, shapes = [tensor._native for tensor in inputs], [tensor._native for tensor in shape_inputs]
        return self._layer(self._native.addPlugin(tensors, shapes, plugin._native), {})

    def add_matrix_multiply(self, input0: ITensor, op0: int, input1: ITensor, op1: int) -> Any:
        return self._add(LayerType.MATRIX_MULTIPLY, [input0, input1], op0=op0, op1=op1)

    def add_convolution_nd(
        self, input: ITensor, num_output_maps: int, kernel_shape: Sequence[int], kernel: Any, bias: Any = None
    ) -> Any:
        return self._add(
            LayerType.CONVOLUTION,
            [input],
            num_output_maps=num_output_maps,
            kernel_size_nd=kernel_shape,
            kernel=kernel,
            bias=bias,
        )

    def add_deconvolution_nd(
        self, input: ITensor, num_output_maps: int, kernel_shape: Sequence[int], kernel: Any, bias: Any = None
    ) -> Any:
        return self._add(
            LayerType.DECONVOLUTION,
            [input],
            num_output_maps=num_output_maps,
            kernel_size_nd=kernel_shape,
            kernel=kernel,
            bias=bias,
        )

    def add_fully_connected(self, input: ITensor, num_outputs: int, kernel: Any, bias: Any = None) -> Any:
        return self._add(LayerType.FULLY_CONNECTED, [input], num_output_channels=num_outputs, kernel=kernel, bias=bias)

    def add_pooling_nd(self, input: ITensor, type: int, window_size: Sequence[int]) -> Any:
        return self._add(LayerType.POOLING, [input], type=type, window_size_nd=window_size)

    def add_padding_nd(self, input: ITensor, pre_padding: Sequence[int], post_padding: Sequence[int]) -> Any:
        return self._add(LayerType.PADDING, [input], pre_padding_nd=pre_padding, post_padding_nd=post_padding)

    def add_activation(self, input: ITensor, type: int) -> Any:
        return self._add(LayerType.ACTIVATION, [input], type=type)

    def add_lrn(self, input: ITensor, window: int, alpha: float, beta: float, k: float) -> Any:
        return self._add(LayerType.LRN, [input], window_size=window, alpha=alpha, beta=beta, k=k)

    def add_scale(self, input: ITensor, mode: int, shift: Any = None, scale: Any = None, power: Any = None) -> Any:
        return self._add(LayerType.SCALE, [input], mode=mode, shift=shift, scale=scale, power=power)

    def add_scale_nd(
        self, input: ITensor, mode: int, shift: Any = None, scale: Any = None, power: Any = None, channel_axis: int = -1
    ) -> Any:
        return self._add(
            LayerType.SCALE, [input], mode=mode, shift=shift, scale=scale, power=power, channel_axis=channel_axis
        )

    def add_concatenation(self, inputs: Sequence[ITensor]) -> Any:
        return self._add(LayerType.CONCATENATION, inputs)

    def add_einsum(self, inputs: Sequence[ITensor], equation: str) -> Any:
        return self._add(LayerType.EINSUM, inputs, equation=equation)

    def add_elementwise(self, input1: ITensor, input2: ITensor, op: int) -> Any:
        return self._add(LayerType.ELEMENTWISE, [input1, input2], op=op)

    def add_unary(self, input: ITensor, op: int) -> Any:
        return self._add(LayerType.UNARY, [input], op=op)

    def add_reduce(self, input: ITensor, op: int, axes: int, keep_dims: bool) -> Any:
        return self._add(LayerType.REDUCE, [input], op=op, axes=axes, keep_dims=keep_dims)

    def add_topk(self, input: ITensor, op: int, k: int, axes: int, indices_type: int = DataType.INT32) -> Any:
        return self._add(LayerType.TOPK, [input], op=op, k=k, axes=axes, indices_type=indices_type)

    def add_non_zero(self, input: ITensor, indices_type: int = DataType.INT32) -> Any:
        return self._add(LayerType.NON_ZERO, [input], indices_type=indices_type)

    def add_nms(
        self, boxes: ITensor, scores: ITensor, max_output_boxes_per_class: ITensor, indices_type: int = DataType.INT32
    ) -> Any:
        return self._add(LayerType.NMS, [boxes, scores, max_output_boxes_per_class], indices_type=indices_type)

    def add_gather(self, input: ITensor, indices: ITensor, axis: int) -> Any:
        return self._add(LayerType.GATHER, [input, indices], axis=axis)

    def add_gather_v2(self, input: ITensor, indices: ITensor, mode: int) -> Any:
        return self._add(LayerType.GATHER, [input, indices], mode=mode)

    def add_scatter(self, data: ITensor, indices: ITensor, updates: ITensor, mode: int) -> Any:
        return self._add(LayerType.SCATTER, [data, indices, updates], mode=mode)

    def add_constant(self, shape: Sequence[int], weights: Any) -> Any:
        return self._add(LayerType.CONSTANT, [], shape=shape, weights=weights)

    def add_cast(self, input: ITensor, to_type: int) -> Any:
        return self._add(LayerType.CAST, [input], to_type=to_type)

    def add_slice(self, input: ITensor, start: Sequence[int], shape: Sequence[int], stride: Sequence[int]) -> Any:
        return self._add(LayerType.SLICE, [input], start=start, shape=shape, stride=stride)

    def add_fill(self, shape: Sequence[int], op: int, output_type: int | None = None) -> Any:
        return self._add(LayerType.FILL, [], shape=shape, operation=op, to_type=output_type)

    def add_quantize(self, input: ITensor, scale: ITensor, output_type: int | None = None) -> Any:
        return self._add(LayerType.QUANTIZE, [input, scale], to_type=output_type)

    def add_dequantize(self, input: ITensor, scale: ITensor, output_type: int | None = None) -> Any:
        return self._add(LayerType.DEQUANTIZE, [input, scale], to_type=output_type)

    def add_dynamic_quantize(
        self, input: ITensor, axis: int, block_size: int, output_type: int, scale_type: int
    ) -> Any:
        types = {"to_type": output_type, "scale_type": scale_type}
        return self._add(LayerType.DYNAMIC_QUANTIZE, [input], axis=axis, block_size=block_size, **types)

    def add_dynamic_quantize_v2(
        self, input: ITensor, block_shape: Sequence[int], output_type: int, scale_type: int
    ) -> Any:
        types = {"to_type": output_type, "scale_type": scale_type}
        return self._add(LayerType.DYNAMIC_QUANTIZE, [input], block_shape=block_shape, **types)

    def add_rnn_v2(self, input: ITensor, layer_count: int, hidden_size: int, max_seq_length: int, op: int) -> Any:
        sizes = {"num_layers": layer_count, "hidden_size": hidden_size, "max_seq_length": max_seq_length}
        return self._add(LayerType.RNN_V2, [input], op=op, **sizes)

    def add_moe(
        self, hidden_states: ITensor, selected_experts_for_tokens: ITensor, scores_for_selected_experts: ITensor
    ) -> Any:
        return self._add(LayerType.MOE, [hidden_states, selected_experts_for_tokens, scores_for_selected_experts])

    def add_one_hot(self, indices: ITensor, values: ITensor, depth: ITensor, axis: int) -> Any:
        return self._add(LayerType.ONE_HOT, [indices, values, depth], axis=axis)

    def add_assertion(self, condition: ITensor, message: str) -> Any:
        return self._add(LayerType.ASSERTION, [condition], message=message)

    def add_normalization(self, input: ITensor, scale: ITensor, bias: ITensor, axesMask: int) -> Any:
        return self._add(LayerType.NORMALIZATION, [input, scale, bias], axes=axesMask)

    def add_cumulative(self, input: ITensor, axis: ITensor, op: int, exclusive: bool, reverse: bool) -> Any:
        return self._add(LayerType.CUMULATIVE, [input, axis], op=op, exclusive=exclusive, reverse=reverse)

    def add_softmax(self, input: ITensor) -> Any:
        return self._add(LayerType.SOFTMAX, [input])

    def add_ragged_softmax(self, input: ITensor, bounds: ITensor) -> Any:
        return self._add(LayerType.RAGGED_SOFTMAX, [input, bounds])

    def add_shuffle(self, input: ITensor) -> Any:
        return self._add(LayerType.SHUFFLE, [input])

    def add_identity(self, input: ITensor) -> Any:
        return self._add(LayerType.IDENTITY, [input])

    def add_shape(self, input: ITensor) -> Any:
        return self._add(LayerType.SHAPE, [input])

    def add_resize(self, input: ITensor) -> Any:
        return self._add(LayerType.RESIZE, [input])

    def add_parametric_relu(self, input: ITensor, slopes: ITensor) -> Any:
        return self._add(LayerType.PARAMETRIC_RELU, [input, slopes])

    def add_select(self, condition: ITensor, then_input: ITensor, else_input: ITensor) -> Any:
        return self._add(LayerType.SELECT, [condition, then_input, else_input])

    def add_grid_sample(self, input: ITensor, grid: ITensor) -> Any:
        return self._add(LayerType.GRID_SAMPLE, [input, grid])

    def add_reverse_sequence(self, input: ITensor, sequence_lens: ITensor) -> Any:
        return self._add(LayerType.REVERSE_SEQUENCE, [input, sequence_lens])

    def add_squeeze(self, input: ITensor, axes: ITensor) -> Any:
        return self._add(LayerType.SQUEEZE, [input, axes])

    def add_unsqueeze(self, input: ITensor, axes: ITensor) -> Any:
        return self._add(LayerType.UNSQUEEZE, [input, axes])

    def add_attention(self, query: ITensor, key: ITensor, value: ITensor, norm_op: int, causal: bool) -> Any:
        return self._add(LayerType.ATTENTION_OUTPUT, [query, key, value], norm_op=norm_op, causal=causal)

    def add_attention_v2(self, query: ITensor, key: ITensor, value: ITensor, norm_op: int, causal_kind: int) -> Any:
        return self._add(LayerType.ATTENTION_OUTPUT, [query, key, value], norm_op=norm_op, causal_kind=causal_kind)

    def add_rotary_embedding(
        self, input: ITensor, cos_cache: ITensor, sin_cache: ITensor, interleaved: bool, rotary_embedding_dim: int
    ) -> Any:
        return self._add(
            LayerType.ROTARY_EMBEDDING,
            [input, cos_cache, sin_cache],
            interleaved=interleaved,
            rotary_embedding_dim=rotary_embedding_dim,
        )

    def add_kv_cache_update(self, cache: ITensor, update: ITensor, write_indices: ITensor, cache_mode: int) -> Any:
        return self._add(LayerType.KV_CACHE_UPDATE, [cache, update, write_indices], cache_mode=cache_mode)

    add_normalization_v2 = add_normalization
    add_convolution, add_deconvolution = add_convolution_nd, add_deconvolution_nd
    add_pooling, add_padding = add_pooling_nd, add_padding_nd
