"""INT8 calibrators, which hand out the addresses of their batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import ingot
from ingot._errors import refusal
from ingot.tensorrt._enums import CalibrationAlgoType


class IInt8Calibrator:
    def __init__(self) -> None:
        pass

    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_batch_size(self) -> int:
        return 1

    def get_batch(self, names: list[str]) -> Sequence[Any] | None:
        """The address of each named input on the engine's device, or None after the last batch."""
        raise NotImplementedError

    def read_calibration_cache(self) -> bytes | None:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        return None


class IInt8EntropyCalibrator2(IInt8Calibrator):
    pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.LEGACY_CALIBRATION

    def get_quantile(self) -> float:
        return 0.99999


def _batch_shape(calibrator: IInt8Calibrator, name: str, shape: Sequence[int]) -> Sequence[int]:
    if -1 in shape[1:]:
        raise refusal("its shape in calibration is not known", "add an optimization profile", f'input "{name}"')
    return (calibrator.get_batch_size(), *shape[1:]) if -1 in shape else shape


def _batches(
    calibrator: IInt8Calibrator, inputs: dict[str, tuple[str, Sequence[int]]], device: str
) -> Iterator[dict[str, Any]]:
    inputs = {name: (dtype, _batch_shape(calibrator, name, shape)) for name, (dtype, shape) in inputs.items()}
    while addresses := calibrator.get_batch(list(inputs)):
        if len(addresses) != len(inputs):
            raise refusal(f"get_batch gave {len(addresses)} addresses for {len(inputs)} inputs")
        batch = {}
        for address, (name, (dtype, shape)) in zip(addresses, inputs.items(), strict=True):
            # TensorRT has calibrators give float32 for a float16 input.
            given = ingot.Tensor(int(address), "float32" if dtype == "float16" else dtype, shape, device)
            batch[name] = given.numpy().astype(dtype) if dtype == "float16" else given
        yield batch


def calibration_from(
    calibrator: IInt8Calibrator, inputs: dict[str, tuple[str, Sequence[int]]], device: str
) -> ingot.Calibration:
    """`inputs` has the type and the shape of each batch's tensors."""
    if cache := calibrator.read_calibration_cache():
        return ingot.Calibration(cache=bytes(cache).decode(errors="replace"))
    calibration = ingot.Calibration(
        samples=_batches(calibrator, inputs, device),
        method="min_max" if calibrator.get_algorithm() == CalibrationAlgoType.MINMAX_CALIBRATION else "entropy",
        write_cache=lambda text: calibrator.write_calibration_cache(memoryview(text.encode())),
        plain=True,  # Programs parse the cache.
    )
    if isinstance(calibrator, IInt8LegacyCalibrator):
        calibration.method, calibration.percentile = "percentile", 100 * calibrator.get_quantile()
    return calibration
