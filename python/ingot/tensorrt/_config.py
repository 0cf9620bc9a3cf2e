"""Build configurations, optimization profiles and timing caches."""

from collections.abc import Sequence
from typing import Any

from ingot.tensorrt._callbacks import IInt8Calibrator, ILogger, IProgressMonitor, native_calibrator, native_monitor
from ingot.tensorrt._common import Dims, IHostMemory, Wrapper, forwarded, hint, host_memory
from ingot.tensorrt._enums import BuilderFlag, DeviceType, EngineCapability, MemoryPoolType, ProfilingVerbosity
from ingot.tensorrt._layers import ILayer


class IOptimizationProfile(Wrapper):
    extra_memory_target = hint("extra_memory_target", 1.0)

    def __init__(self, builder: Any) -> None:
        self._builder, self.logger = builder, builder.logger  # The builder owns it.
        self._native = builder._native.createOptimizationProfile()

    def set_shape(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        if not all([self._native.setDimensions(input, at, Dims(shape)) for at, shape in enumerate((min, opt, max))]):
            raise RuntimeError(f'the profile cannot take those shapes for "{input}"')

    def get_shape(self, input: str) -> list[Dims]:
        return [Dims(shape) for at in range(3) if (shape := self._native.getDimensions(input, at)) is not None]

    def set_shape_input(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        if not all([self._native.setShapeValues(input, at, Dims(values)) for at, values in enumerate((min, opt, max))]):
            raise RuntimeError(f'the profile cannot take those values for "{input}"')

    def get_shape_input(self, input: str) -> list[list[int]]:
        return [values for at in range(3) if (values := self._native.getShapeValues(input, at))]

    def __bool__(self) -> bool:
        return bool(self._native.isValid())


class ITimingCache(Wrapper):
    """The content of one of Ingot's timing caches. Any other content counts as empty."""

    def __init__(self, made: Any) -> None:
        self._native = made

    def serialize(self) -> IHostMemory | None:
        return host_memory(self._native.serialize())

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        return bool(self._native.combine(input_cache._native, ignore_mismatch))

    def reset(self) -> bool:
        return bool(self._native.reset())


class IBuilderConfig(Wrapper):
    _until_8 = "max_workspace_size min_timing_iterations"
    _until_10 = "int8_calibrator set_calibration_profile get_calibration_profile"

    flags = forwarded("getFlags", "setFlags")
    builder_optimization_level = forwarded("getBuilderOptimizationLevel", "setBuilderOptimizationLevel")
    default_device_type = forwarded("getDefaultDeviceType", "setDefaultDeviceType", DeviceType)
    engine_capability = forwarded("getEngineCapability", "setEngineCapability", EngineCapability)
    num_optimization_profiles = forwarded("getNbOptimizationProfiles")
    DLA_core = hint("DLA_core", -1)
    profiling_verbosity = hint("profiling_verbosity", ProfilingVerbosity.LAYER_NAMES_ONLY)
    avg_timing_iterations = hint("avg_timing_iterations", 1)
    min_timing_iterations = hint("min_timing_iterations", 1)
    max_aux_streams = hint("max_aux_streams", -1)
    profile_stream = hint("profile_stream", 0)

    def __init__(self, made: Any, logger: ILogger, held: object) -> None:
        self._native, self.logger, self._held = made, logger, held
        self._calibrator: tuple[IInt8Calibrator | None, object] = None, None
        self._calibration_profile: IOptimizationProfile | None = None
        self._timing_cache: ITimingCache | None = None
        self.progress_monitor = None

    @property
    def int8_calibrator(self) -> IInt8Calibrator | None:
        return self._calibrator[0]

    @int8_calibrator.setter
    def int8_calibrator(self, calibrator: IInt8Calibrator | None) -> None:
        self._calibrator = calibrator, None if calibrator is None else native_calibrator(calibrator)
        self._native.setInt8Calibrator(self._calibrator[1])

    @property
    def progress_monitor(self) -> IProgressMonitor | None:
        return self._monitor[0]

    @progress_monitor.setter
    def progress_monitor(self, monitor: IProgressMonitor | None) -> None:
        # There is always one, since Python sees Ctrl-C only while its own code runs.
        self._monitor = monitor, native_monitor(monitor or IProgressMonitor())
        self._native.setProgressMonitor(self._monitor[1])

    @property
    def max_workspace_size(self) -> int:
        return self.get_memory_pool_limit(MemoryPoolType.WORKSPACE)

    @max_workspace_size.setter
    def max_workspace_size(self, size: int) -> None:
        self.set_memory_pool_limit(MemoryPoolType.WORKSPACE, size)

    def set_flag(self, flag: BuilderFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: BuilderFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        self._native.setMemoryPoolLimit(pool, int(pool_size))

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        return int(self._native.getMemoryPoolLimit(pool))

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        return int(self._native.addOptimizationProfile(profile._native))

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return bool(self._native.setCalibrationProfile(profile._native))

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        return bool(self._native.setTacticSources(tactic_sources))

    def get_tactic_sources(self) -> int:
        return int(self._native.getTacticSources())

    def create_timing_cache(self, serialized_timing_cache: bytes) -> ITimingCache:
        return ITimingCache(self._native.createTimingCache(bytes(serialized_timing_cache)))

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._timing_cache = cache
        return bool(self._native.setTimingCache(cache._native, ignore_mismatch))

    def get_timing_cache(self) -> ITimingCache | None:
        return self._timing_cache

    def set_device_type(self, layer: ILayer, device_type: DeviceType) -> None:
        self._native.setDeviceType(layer._face, device_type)

    def get_device_type(self, layer: ILayer) -> DeviceType:
        return DeviceType(self._native.getDeviceType(layer._face))

    def can_run_on_DLA(self, layer: ILayer) -> bool:
        return False
