"""pyasc's `asc.runtime.config` and `asc.lib.runtime`. There is one device, and a launch ends before it returns."""

from contextlib import ExitStack
from enum import Enum
from typing import Any

from ascend_jax.arch import current_chip, target
from ascend_jax.lang.tracing import KernelType as KernelType


class Backend(Enum):
    Model = "Model"
    NPU = "NPU"


class Platform(Enum):
    Ascend910B1 = "Ascend910B1"
    Ascend910B2 = "Ascend910B2"
    Ascend910B2C = "Ascend910B2C"
    Ascend910B3 = "Ascend910B3"
    Ascend910B4 = "Ascend910B4"
    Ascend910B4_1 = "Ascend910B4-1"
    Ascend910_9362 = "Ascend910_9362"
    Ascend910_9372 = "Ascend910_9372"
    Ascend910_9381 = "Ascend910_9381"
    Ascend910_9382 = "Ascend910_9382"
    Ascend910_9391 = "Ascend910_9391"
    Ascend910_9392 = "Ascend910_9392"


class _Choices:
    """What the script has asked for."""

    def __init__(self) -> None:
        self.backend = Backend.Model
        self.platform: Platform | None = None
        self.target = ExitStack()

    def forget(self) -> None:
        self.target.close()
        self.backend, self.platform = Backend.Model, None


choices = _Choices()


def set_platform(
    backend: Backend | str, soc_version: Platform | str | None = None, device_id: int | None = None, check: bool = True
) -> None:
    """Either backend is the emulator. With no `soc_version` the target is the one that the run began with."""
    choices.forget()
    choices.backend = Backend(backend)
    if soc_version is not None:
        set_soc_version(soc_version)


def set_soc_version(soc_version: Platform | str) -> None:
    choices.platform = Platform(soc_version)
    name = choices.platform.value.removeprefix("Ascend")
    choices.target.close()
    choices.target.enter_context(target(name[:5] if name.startswith("910B") else "a3"))


def get_soc_version() -> Platform:
    return choices.platform or Platform.__members__.get(f"Ascend{current_chip().name}", Platform.Ascend910B1)


def current_platform() -> str:
    return get_soc_version().value


def use_model(custom_lib_prefix: str | None = None) -> None:
    choices.backend = Backend.Model


def use_npu(custom_lib_prefix: str | None = None) -> None:
    choices.backend = Backend.NPU


def is_model() -> bool:
    return choices.backend == Backend.Model


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def current_stream(*args: Any, **kwargs: Any) -> int:
    return 0


class DeviceModuleType(Enum):
    RT_MODULE_TYPE_AICORE = "cube_cores"
    RT_MODULE_TYPE_VECTOR_CORE = "vector_cores"


class DeviceInfoType(Enum):
    INFO_TYPE_CORE_NUM = 0


def device_info(module_type: DeviceModuleType, info_type: DeviceInfoType, device_id: int | None = None) -> int:
    return getattr(current_chip(), module_type.value)


def synchronize(*args: Any, **kwargs: Any) -> None:
    """Nothing is ever left running."""


is_initialized, default_device, create_stream = is_available, current_device, current_stream
synchronize_device = set_device = reset_device = destroy_stream = acl_init = acl_finalize = synchronize
