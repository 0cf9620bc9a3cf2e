"""The nodes of TensorRT, ModelOpt and mmdeploy, against ONNX Runtime's standard operators or plain loops."""

import numpy as np
import onnx
import oracles
import pytest
from make_structures import detect, scenes, write_plugin
from make_variants import write_expected
from onnx import TensorProto, helper, numpy_helper
from test_cases import both_ways, faults

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


def model_of(nodes, feeds, opset=19, **constants):
    """Each input's first axis is dynamic, and the output is y."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None, *x.shape[1:]])
        for name, x in feeds.items()
    ]
    initializers = [numpy_helper.from_array(x, name) for name, x in constants.items()]
    graph = helper.make_graph(nodes, "g", inputs, [onnx.ValueInfoProto(name="y")], initializers)
    domains = sorted({node.domain for node in nodes} - {""})
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def node(name, inputs, output="y", **attributes):
    domain, _, op_type = name.rpartition(".")
    return helper.make_node(op_type, inputs.split(), [output], domain=domain, **attributes)


def standard(op_type, feeds, **attributes):
    """What ONNX Runtime gives for one node."""
    return oracles.run(model_of([node(op_type, " ".join(feeds), **attributes)], feeds), [feeds])[0][0]


def write(folder, nodes, feeds, expected, **constants):
    write_expected(folder, model_of(nodes, feeds, 17, **constants), [(feeds.values(), [expected])])
    (folder / "case.json").write_text('{"rtol": 1e-4, "atol": 1e-5}')


def bilinear(image, y, x):
    """A sample of [..., height, width], with zeros outside."""
    down, across = (np.maximum(0, 1 - abs(at - np.arange(n))) for at, n in zip((y, x), image.shape[-2:], strict=True))
    return down @ image @ across


def write_nms(root):
    # As YOLOv7 exports it.
    lists = {"background_class": [1], "box_coding": [0], "iou_threshold": [0.3], "max_output_boxes": [12]}
    runs = []
    for boxes, scores in scenes(1):
        *others, classes = detect(boxes, scores, 12, background=1)
        runs.append(([boxes, scores], [*others, classes.astype(np.int32)]))
    write_plugin(root / "lists_of_one", "EfficientNMS_TRT", runs, score_threshold=0.4, **lists)

    # All boxes are equal but for the 5,000th best and the next.
    boxes = np.tile(np.float32([0, 0, 1, 1]), (1, 5001, 1))
    boxes[0, -2:] += np.float32([[2], [4]])
    scores = np.linspace(1, 0.5, 5001, dtype=np.float32).reshape(1, -1, 1)
    found = [0, 4999, 0]
    is_found = np.float32([1, 1, 0])
    expected = [
        np.int32([[2]]),
        boxes[:, found] * is_found[:, None],
        scores[:, found, 0] * is_found,
        np.int32([[0] * 3]),
    ]
    limits = {"score_threshold": 0.1, "iou_threshold": 0.5, "max_output_boxes": 3}
    write_plugin(root / "candidates", "EfficientNMS_TRT", [([boxes, scores], expected)], **limits)

    limits = {"numClasses": 3, "topK": 20, "scoreThreshold": 0.4, "iouThreshold": 0.3}
    options = {"isNormalized": 0, "clipBoxes": 0, "caffeSemantics": 0}
    for box_classes, most in ((1, 60), (3, 4)):
        rules = {"background": -1, "top": 20, "no_class": -1, "extra": 1, "shared_extra": 0}
        runs = [
            ([boxes * 16, scores], detect(boxes * 16, scores, most, **rules)) for boxes, scores in scenes(box_classes)
        ]
        write_plugin(root / f"not_caffe_{most}", "BatchedNMS_TRT", runs, keepTopK=most, **limits, **options)


def write_mmdeploy_nms(root):
    limits = {"num_classes": 3, "background_label_id": 1, "score_threshold": 0.4, "iou_threshold": 0.3}
    options = {"is_normalized": 0, "clip_boxes": 0, "return_index": 1}
    for box_classes, top, most in ((1, -1, 30), (3, 10, 4)):
        runs = []
        for boxes, scores in scenes(box_classes):
            _, best, confidence, classes = detect(boxes, scores, most, background=1, top=top % 100, no_class=-1)
            by_class = boxes.swapaxes(1, 2).reshape(len(boxes), 1, -1, 4)
            indices = np.where(classes < 0, -1, (by_class == best[:, :, None]).all(3).argmax(2))
            runs.append(([boxes, scores], [np.dstack([best, confidence]), np.int32(classes), np.int32(indices)]))
        model = model_of([], {})
        model.graph.CopyFrom(
            onnx.parser.parse_graph(f"g (float[b, n, {box_classes}, 4] x, float[b, n, 3] s) => (y, c, i) {{}}")
        )
        settings = limits | options | {"topk": top, "keep_topk": most, "domain": "mmdeploy"}
        model.graph.node.append(helper.make_node("TRTBatchedNMS", ["x", "s"], ["y", "c", "i"], **settings))
        write_expected(root / f"mmdeploy_nms_{most}", model, runs)


def write_mmdeploy_layers(root):
    x, indices = floats(2, 5, 4), np.int32([[4, 0, 0], [1, 3, 2]])
    write(root / "gather_topk", [node("mmdeploy.GatherTopk", "x i")], {"x": x, "i": indices}, x[[[0], [1]], indices])
    feeds = {"anchors": floats(3, 4), "h": floats(2), "w": floats(5)}
    priors = np.float32([anchor + [j * 8, i * 4] * 2 for i, j in np.ndindex(2, 5) for anchor in feeds["anchors"]])
    write(root / "priors", [node("mmdeploy.GridPriorsTRT", "anchors h w", stride_h=4, stride_w=8)], feeds, priors)
    feeds = {"x": floats(2, 3, 4, 5), "scale": floats(3), "bias": floats(3)}
    norm = node("mmdeploy.TRTInstanceNormalization", "x scale bias", epsilon=0.1)
    write(root / "instance_norm", [norm], feeds, standard("InstanceNormalization", feeds, epsilon=0.1))
    for corners, transformation in enumerate(["half_pixel", "align_corners"]):
        resize = node("Resize", "x roi scales", mode="cubic", coordinate_transformation_mode=transformation)
        image = {"x": feeds["x"]}
        y = oracles.run(model_of([resize], image, roi=floats(0), scales=np.float32([1, 1, 2, 3])), [image])[0][0]
        bicubic = node("mmdeploy.TRTBicubicInterpolate", "x", scale_factor=[2.0, 3.0], align_corners=corners)
        write(root / f"bicubic_{corners}", [bicubic], image, y)
    feeds = {"q": floats(2, 3, 4), "k": x, "v": floats(2, 5, 4), "mask": floats(3, 5)}
    powers = np.exp(feeds["q"] @ x.swapaxes(1, 2) / 2 + feeds["mask"])
    attention = node("mmdeploy.ScaledDotProductAttentionTRT", "q k v mask")
    write(root / "attention_scaled", [attention], feeds, powers / powers.sum(2, keepdims=True) @ feeds["v"])


def write_fp8(root):
    e4m3 = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
    for name, scale, axis in (("tensor", np.float32(2**-8), {}), ("axis", np.float32([0.5, 2**-8, 2]), {"axis": 1})):
        nodes = [
            node("trt.TRT_FP8QuantizeLinear", "x scale", "codes", **axis),
            node("trt.TRT_FP8DequantizeLinear", "codes scale", **axis),
        ]
        x = floats(20, 3) * 2
        rounded = (x / scale).clip(-448, 448).astype(e4m3).astype(np.float32) * scale
        write(root / f"fp8_by_{name}", nodes, {"x": x}, rounded, scale=np.asarray(scale))


def write_deformable_attention(root):
    levels = {"sizes": np.int32([[4, 6], [2, 3]]), "starts": np.int32([0, 24])}
    values, weights = floats(2, 30, 3, 4), floats(2, 5, 3, 2, 2)
    where = RNG.uniform(-0.3, 1.3, (*weights.shape, 2)).astype(np.float32)
    y = np.zeros((2, 5, 3, 4), np.float32)
    for at in np.ndindex(weights.shape):
        image, query, head, level, _ = at
        (height, width), start = levels["sizes"][level], levels["starts"][level]
        planes = values[image, start : start + height * width, head].T.reshape(4, height, width)
        y[image, query, head] += weights[at] * bilinear(planes, where[at][1] * height - 0.5, where[at][0] * width - 0.5)
    feeds, inputs = {"values": values, "where": where, "weights": weights}, "values sizes starts where weights"
    write(root / "attention_trt", [node("MultiscaleDeformableAttnPlugin_TRT", inputs)], feeds, y, **levels)
    mmcv = node("mmdeploy.MMCVMultiScaleDeformableAttention", inputs, im2col_step=64)
    write(root / "attention_mmcv", [mmcv], feeds | levels, y.reshape(2, 5, 12))


def write_grid_sampler(root):
    feeds = {"x": floats(2, 3, 5, 4), "grid": floats(2, 3, 6, 2) * 0.8}
    for mode, padding, corners in ((0, 0, 0), (0, 1, 1), (0, 2, 0), (1, 0, 1), (1, 2, 1), (2, 0, 0)):
        names = {
            "mode": ["bilinear", "nearest", "bicubic"][mode],
            "padding_mode": ["zeros", "border", "reflection"][padding],
        }
        sampler = node(
            "mmdeploy.grid_sampler", "x grid", interpolation_mode=mode, padding_mode=padding, align_corners=corners
        )
        write(
            root / f"grid_{mode}_{padding}",
            [sampler],
            feeds,
            standard("GridSample", feeds, align_corners=corners, **names),
        )


def write_deform_conv(root):
    """Each attribute differs between the axes, and there are 2 groups and 3 offset groups."""
    x, offsets, mask = floats(2, 6, 7, 6), floats(2, 36, 4, 8), floats(2, 18, 4, 8)
    weights, bias = floats(4, 3, 3, 2), floats(4)

    def expected(mask):
        columns = np.zeros((2, 6, 3, 2, 4, 8))
        for at in np.ndindex(columns.shape):
            image, channel, i, j, row, column = at
            tap = channel // 2 * 6 + i * 2 + j
            down, across = offsets[image, 2 * tap : 2 * tap + 2, row, column]
            sample = bilinear(x[image, channel], 2 * row - 1 + i + down, column - 2 + 2 * j + across)
            columns[at] = sample * mask[image, tap, row, column]
        y = np.einsum("ngcijhw,gocij->ngohw", columns.reshape(2, 2, 3, 3, 2, 4, 8), weights.reshape(2, 2, 3, 3, 2))
        return y.reshape(2, 4, 4, 8).astype(np.float32)

    feeds, window = {"x": x, "offsets": offsets, "mask": mask}, {"stride": [2, 1], "dilation": [1, 2]}
    trt = node("ModulatedDeformConv2d", "x offsets mask w b", padding=[1, 2], group=2, deformable_group=3, **window)
    write(root / "deform_trt", [trt], feeds, expected(mask) + bias[:, None, None], w=weights, b=bias)
    window |= {"groups": 2, "deform_groups": 3}
    modulated = node("mmdeploy.MMCVModulatedDeformConv2d", "x offsets mask w", padding=[1, 2], **window)
    write(root / "deform_mmcv_modulated", [modulated], feeds, expected(mask), w=weights)
    plain = node("mmdeploy.MMCVDeformConv2d", "x offsets w", padding=[1, 1, 2, 2], **window)
    write(root / "deform_mmcv", [plain], {"x": x, "offsets": offsets}, expected(np.ones_like(mask)), w=weights)


def write_roi_align(root):
    x, images = floats(2, 3, 8, 9), np.int64([1, 0, 1])
    regions = np.float32([[2, 3, 13, 11], [5, 4, 6, 5.5], [2.5, 2, 9, 12]])
    feeds, numbered = {"x": x, "regions": regions, "images": images}, np.c_[images, regions].astype(np.float32)
    bins = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    for mode, aligned, ratio in ((1, 1, 0), (1, 0, 2), (0, 1, 2)):
        sizes, name = bins | {"sampling_ratio": ratio}, ["max", "avg"][mode]
        transformation = ["output_half_pixel", "half_pixel"][aligned]
        y = standard("RoiAlign", feeds, mode=name, coordinate_transformation_mode=transformation, **sizes)
        trt = node("ROIAlign_TRT", "x regions images", mode=mode, coordinate_transformation_mode=aligned, **sizes)
        write(root / f"roi_trt_{name}_{aligned}", [trt], feeds | {"images": images.astype(np.int32)}, y)
        if name == "max":  # MMCV's is over whole samples, which are the bins of a finer grid.
            finer = sizes | {"output_height": 4, "output_width": 6, "sampling_ratio": 1}
            y = standard("RoiAlign", feeds, **finer).reshape(3, 3, 2, 2, 3, 2).max((3, 5))
        mmcv = node("mmcv.MMCVRoiAlign", "x regions", mode=name, aligned=aligned, **sizes)
        write(root / f"roi_mmcv_{name}_{aligned}", [mmcv], {"x": x, "regions": numbered}, y)


def write_multi_level_roi_align(root):
    maps = {"fine": floats(2, 3, 16, 16), "middle": floats(2, 3, 8, 8), "coarse": floats(2, 3, 4, 4)}
    regions = np.float32([[1, 2, 3, 6, 8], [0, 4, 4, 20, 12], [1, 1, 2, 30, 29], [0, 9, 9, 10, 11]])
    levels, strides, bins = [0, 1, 2, 0], [2.0, 4.0, 8.0], {"output_height": 2, "output_width": 3}
    for factor, ratio in ((1.0, 0), (1.5, 2)):
        centres, sides = (regions[:, 1:3] + regions[:, 3:]) / 2, (regions[:, 3:] - regions[:, 1:3] + 1) * factor - 1
        others = {"regions": np.c_[centres - sides / 2, centres + sides / 2], "images": np.int64(regions[:, 0])}
        by_level = [
            standard("RoiAlign", {"x": x} | others, spatial_scale=1 / stride, sampling_ratio=ratio, **bins)
            for x, stride in zip(maps.values(), strides, strict=True)
        ]
        options = {"featmap_strides": strides, "finest_scale": 4, "roi_scale_factor": factor, "sampling_ratio": ratio}
        mmcv = node(
            "mmdeploy.MMCVMultiLevelRoiAlign", "regions fine middle coarse", pool_mode=1, aligned=1, **options, **bins
        )
        write(root / f"roi_levels_{ratio}", [mmcv], {"regions": regions} | maps, np.array(by_level)[levels, range(4)])


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    root = tmp_path_factory.mktemp("tensorrt")
    for write_kind in (
        write_nms,
        write_mmdeploy_nms,
        write_mmdeploy_layers,
        write_fp8,
        write_deformable_attention,
        write_grid_sampler,
        write_deform_conv,
        write_roi_align,
        write_multi_level_roi_align,
    ):
        write_kind(root)
    return root


@both_ways
def test_each_node_has_its_plugins_meaning(cases, program):
    passed, failed = faults(program, cases)
    assert failed == {}
    assert len(passed) == len(list(cases.iterdir()))
