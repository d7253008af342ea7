"""Choose where a model runs."""

import logging

from model_store.bundle import Bundle
from scorers.errors import DeviceError
from scorers.options import Device
from scorers.runtime.gpu import has_gpu_build, open_gpu
from scorers.runtime.session import Session, is_small
from scorers.runtime.shared_session import SharedSession

log = logging.getLogger("feedscore")


def wants_gpu(bundle: Bundle, device: Device) -> bool:
    if device == Device.AUTO:
        return has_gpu_build() and not is_small(bundle)
    return device != Device.CPU


def open_session(
    bundle: Bundle, device: Device, threads: int | None = None
) -> Session | SharedSession:
    if wants_gpu(bundle, device):
        gpu = str(Device.CUDA if device == Device.AUTO else device)
        try:
            return SharedSession(bundle, gpu) if SharedSession.server else open_gpu(bundle, gpu)
        except DeviceError as error:
            if device != Device.AUTO:
                raise
            log.warning("%s; using the CPU", error)
    session = Session(bundle, "cpu", "cpu", threads)
    session.check()
    return session
