"""The device, precision and threads that a network runs with, and its weights as plain arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.system.devices import current_device
from urbanbench.benchmark.system.threads import thread_count

Weights = dict[str, np.ndarray]
Network = TypeVar("Network", bound=torch.nn.Module)


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def chosen(cls) -> "Runtime":
        """bfloat16 only where the processor has instructions for it: emulated, it is slower than float32."""
        choice = current_device()
        if choice.wanted != "cpu" and torch.cuda.is_available():
            choice.gpu = torch.cuda.get_device_name()
            device, reduced = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
        elif choice.wanted == "cuda":
            raise UserError("device=cuda, but torch finds no GPU; use device=auto or device=cpu")
        else:
            device, reduced = "cpu", bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return cls(torch.device(device), torch.bfloat16 if reduced else torch.float32)

    def put(self, value: Any) -> Any:
        """Arrays as tensors on the device, inside lists and tuples too."""
        if isinstance(value, list | tuple):
            return [self.put(item) for item in value]
        return (torch.from_numpy(value) if isinstance(value, np.ndarray) else value).to(self.device)

    def loaded(self, network: Network, weights: Mapping[str, np.ndarray]) -> Network:
        network.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})
        return network.to(self.device).eval().requires_grad_(False)

    def members(self, make: Callable[[], Network], weights: Sequence[Weights]) -> list[Network]:
        with torch.random.fork_rng([]):  # making a network draws random numbers
            return [self.loaded(make(), each) for each in weights]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    @contextmanager
    def inferring(self) -> Iterator[None]:
        with own_threads(), torch.no_grad(), self.autocast():
            yield


@contextmanager
def own_threads() -> Iterator[None]:
    """Hold torch to our thread count, which is one inside a worker."""
    before = torch.get_num_threads()
    torch.set_num_threads(thread_count())
    try:
        yield
    finally:
        torch.set_num_threads(before)


def weights_of(network: torch.nn.Module) -> Weights:
    return {name: values.detach().cpu().contiguous().numpy() for name, values in network.state_dict().items()}


def probabilities_of(scores: Sequence[torch.Tensor]) -> np.ndarray:
    """From the members' mean scores. Classes are the last axis, along which a softmax is several times slower."""
    mean = torch.stack([each.float().movedim(-1, 0) for each in scores]).mean(0)
    return mean.contiguous().softmax(0).movedim(0, -1).cpu().numpy()
