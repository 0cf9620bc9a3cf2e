"""The classes that programs derive from, and their way into the C++ interface."""

import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ingot._errors import refusal
from ingot.tensorrt._common import Dims, Scoped, Wrapper, native
from ingot.tensorrt._enums import CalibrationAlgoType, ErrorCodeTRT, Severity

R = TypeVar("R")
_raised = threading.local()


def guarded(methods: dict[str, Callable[..., Any]]) -> Callable[..., Any]:
    """No exception may pass through C++, so the first is kept for `reraised`."""

    def call(method: str, *arguments: Any) -> Any:
        try:
            return None if getattr(_raised, "error", None) and method != "log" else methods[method](*arguments)
        except BaseException as error:
            _raised.error = getattr(_raised, "error", None) or error
            return None

    return call


def reraised(result: R) -> R:
    """The result of a call into C++, unless one of its callbacks raised."""
    if error := vars(_raised).pop("error", None):
        raise error
    return result


class ILogger(Scoped):
    Severity = Severity
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def log(self, severity: Any, msg: str) -> None:
        raise NotImplementedError


class Logger(ILogger):
    """Prints to the standard error."""

    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[{time.strftime('%m/%d/%Y-%H:%M:%S')}] [Ingot] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)


class IErrorRecorder:
    def report_error(self, val: Any, desc: str) -> bool:
        raise NotImplementedError


class Logging(Wrapper):
    """An object with a logger and perhaps an error recorder. It keeps those, and its maker's, alive."""

    logger: ILogger
    _recorder: IErrorRecorder | None = None

    def _log_to(self, logger: ILogger) -> Any:
        self.logger = logger
        self._held = [native.newLogger(guarded({"log": lambda level, text: logger.log(Severity(level), text)}))]
        return self._held[0]

    def _inherit(self, maker: "Logging", made: Any) -> None:
        self.logger, self._held, self._recorder, self._native = maker.logger, [*maker._held], maker._recorder, made

    def _fail(self, message: str) -> bool:
        self.logger.log(Severity.ERROR, message)
        return False

    @property
    def error_recorder(self) -> IErrorRecorder | None:
        return self._recorder

    @error_recorder.setter
    def error_recorder(self, recorder: IErrorRecorder | None) -> None:
        self._recorder = recorder
        report = {"report_error": lambda code, text: recorder and bool(recorder.report_error(ErrorCodeTRT(code), text))}
        self._held.append(None if recorder is None else native.newErrorRecorder(guarded(report)))
        self._native.setErrorRecorder(self._held[-1])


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


def native_calibrator(calibrator: Any) -> Any:
    def get_batch(names: list[str]) -> list[int]:
        addresses = [int(address) for address in calibrator.get_batch(names) or ()]
        if len(addresses) not in (0, len(names)):
            raise refusal(f"get_batch gave {len(addresses)} addresses for {len(names)} inputs")
        return addresses

    methods: dict[str, Callable[..., Any]] = {
        "get_algorithm": lambda: int(calibrator.get_algorithm()),
        "get_batch_size": lambda: int(calibrator.get_batch_size()),
        "get_quantile": lambda: float(calibrator.get_quantile()),
        "get_batch": get_batch,
        "read_calibration_cache": lambda: bytes(calibrator.read_calibration_cache() or b"").decode(errors="replace"),
        "write_calibration_cache": lambda text: calibrator.write_calibration_cache(memoryview(text.encode())),
    }
    return native.newCalibrator(guarded(methods))


class IProgressMonitor:
    def __init__(self) -> None:
        pass

    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        return None

    def step_complete(self, phase_name: str, step: int) -> bool:
        """False cancels the build."""
        return True

    def phase_finish(self, phase_name: str) -> None:
        return None


def native_monitor(monitor: IProgressMonitor) -> Any:
    methods: dict[str, Callable[..., Any]] = {
        "phase_start": lambda phase, steps: monitor.phase_start(phase, None, steps),
        "step_complete": lambda phase, step: bool(monitor.step_complete(phase, step)),
        "phase_finish": monitor.phase_finish,
    }
    return native.newProgressMonitor(guarded(methods))


class IOutputAllocator:
    def __init__(self) -> None:
        pass

    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> int:
        raise NotImplementedError

    def reallocate_output_async(self, tensor_name: str, memory: int, size: int, alignment: int, stream: int) -> int:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        return None


def native_allocator(allocator: IOutputAllocator) -> Any:
    methods: dict[str, Callable[..., Any]] = {
        "reallocate_output_async": lambda *arguments: int(allocator.reallocate_output_async(*arguments) or 0),
        "notify_shape": lambda name, shape: allocator.notify_shape(name, Dims(shape)),
    }
    return native.newOutputAllocator(guarded(methods))


class IProfiler:
    def __init__(self) -> None:
        pass

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        raise NotImplementedError


class Profiler(IProfiler):
    """Prints each time."""

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:g}ms")


class IStreamReader:
    def __init__(self) -> None:
        pass

    def read(self, size: int) -> bytes:
        raise NotImplementedError
