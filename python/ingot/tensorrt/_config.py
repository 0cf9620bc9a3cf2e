"""Build configurations, optimization profiles and timing caches."""

from collections.abc import Sequence

from ingot.tensorrt._calibrators import IInt8Calibrator
from ingot.tensorrt._common import Dims, IHostMemory, ILogger, Scoped
from ingot.tensorrt._enums import BuilderFlag, DeviceType, MemoryPoolType, ProfilingVerbosity, TacticSource
from ingot.tensorrt._settings import Strict


class IOptimizationProfile(Strict):
    _honoured = ("extra_memory_target",)  # With one range for all profiles, none takes extra memory.

    def __init__(self) -> None:
        self._shapes: dict[str, list[Dims]] = {}
        self._seal(None)

    def set_shape(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        self._shapes[input] = [Dims(min), Dims(opt), Dims(max)]

    def get_shape(self, input: str) -> list[Dims]:
        return [Dims(shape) for shape in self._shapes.get(input, [])]

    def __bool__(self) -> bool:
        return all(
            len(low) == len(usual) == len(high) and all(0 <= a <= b <= c for a, b, c in zip(low, usual, high))  # noqa: B905
            for low, usual, high in self._shapes.values()
        )


class ITimingCache:
    """The content of one of Ingot's timing caches. Any other content counts as empty."""

    def __init__(self, content: bytes) -> None:
        self._content = content if content.startswith(b"\n") else b""  # Each record starts a line.

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._content)

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        self._content = b"\n".join(dict.fromkeys((input_cache._content + self._content).split(b"\n")))
        return True

    def reset(self) -> bool:
        self._content = b""
        return True


class IBuilderConfig(Scoped, Strict):
    _honoured = (
        "flags",
        "max_workspace_size",
        "int8_calibrator",
        "builder_optimization_level",
        "default_device_type",
        "DLA_core",  # It is for the layers on a DLA, and a build refuses or warns of those.
        "profiling_verbosity",  # Every engine is described in full.
    )
    _ignored = "avg_timing_iterations", "min_timing_iterations", "max_aux_streams", "profile_stream"

    def __init__(self, logger: ILogger | None = None) -> None:
        self.flags = 1 << BuilderFlag.TF32
        self.max_workspace_size = 1 << 30
        self.int8_calibrator: IInt8Calibrator | None = None
        self.builder_optimization_level = 3
        self.default_device_type = DeviceType.GPU
        self.DLA_core = -1
        self.profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
        self._profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._timing_cache: ITimingCache | None = None
        self._tactic_sources = (1 << len(TacticSource)) - 1
        self._seal(logger)

    def set_flag(self, flag: BuilderFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: BuilderFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        if pool == MemoryPoolType.WORKSPACE:
            self.max_workspace_size = pool_size
        else:
            self._warn("the limit on that pool changes nothing: only the workspace has one")

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        return self.max_workspace_size

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        """Several profiles become one range that covers them all, tuned for the first."""
        self._profiles.append(profile)
        return len(self._profiles) - 1

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return True

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        self._tactic_sources = tactic_sources
        return True

    def get_tactic_sources(self) -> int:
        return self._tactic_sources

    def create_timing_cache(self, serialized_timing_cache: bytes) -> ITimingCache:
        return ITimingCache(bytes(serialized_timing_cache))

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._timing_cache = cache
        return True

    def get_timing_cache(self) -> ITimingCache | None:
        return self._timing_cache
