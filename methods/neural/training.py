"""The training loop of all the networks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.method import Part
from urbanbench.benchmark.system.devices import seeded
from urbanbench.benchmark.system.progress import progress_bar
from urbanbench.benchmark.system.threads import parallel_map
from urbanbench.benchmark.timing import log_curve, stage
from urbanbench.methods.neural.muon import Muon
from urbanbench.methods.neural.runtime import Runtime, Weights, limit_torch_threads, weights_of

WARM_UP_SHARE = 0.05  # of the steps; the learning rate rises linearly over these
DECAY_SHARE = 0.8  # and falls linearly over the last so many
MIN_PROBABILITY = 1e-20
MIN_CLASS_FREQUENCY = 1e-4  # a rarer class gets no greater weight

Count = Annotated[int, Field(ge=1)]
# The network's arguments, and the label of each row of its logits. In place of a label, a row may have its weight at
# each class that it may be of, and zeros at the others.
Batch = tuple[Sequence[Any], np.ndarray]


@dataclass(eq=False)
class Training(Part):
    members: Count = 1  # networks in the ensemble, whose outputs are averaged
    steps: Count = 500  # for each
    batch: Count = 4  # crops
    rate: Annotated[float, Field(gt=0)] = 0.004  # the peak learning rate
    decay: Annotated[float, Field(ge=0)] = 0.3  # weight decay
    balance: Annotated[float, Field(ge=0, le=1)] = 0.3  # between the classes' own frequencies (0) and a uniform prior

    def shorten(self) -> None:
        self.members = 1
        self.steps = 2

    def run(
        self,
        name: str,
        make_network: Callable[[], torch.nn.Module],
        draw_batch: Callable[[np.random.Generator], Batch],
        class_sizes: np.ndarray,
        seed: int,
    ) -> list[Weights]:
        """Train an ensemble of new networks, each on batches of its own."""
        runtime = Runtime.choose()
        generators = np.random.default_rng(seed).spawn(self.members)
        class_weights = runtime.to_device(self._class_weights(class_sizes))
        with (
            stage("training"),
            seeded(seed),
            progress_bar(f"training {name}", "step", self.members * self.steps) as advance,
        ):
            networks = [make_network().to(runtime.device).train() for _ in range(self.members)]

            def batches(member: int) -> Iterator[Batch]:
                for _ in range(self.steps):
                    yield draw_batch(generators[member])
                    advance()

            def train(member: int) -> np.ndarray:
                with limit_torch_threads():
                    return self._fit(networks[member], batches(member), class_weights, runtime)

            if runtime.device.type == "cpu":
                # Such small networks keep one core each far busier than they would keep all cores in turn.
                histories = parallel_map(train, range(self.members))
            else:
                histories = [train(member) for member in range(self.members)]
        for number, history in enumerate(histories, start=1):
            losses, accuracies = history.T
            log_curve(f"{name}.{number}.loss", losses)
            log_curve(f"{name}.{number}.accuracy", accuracies)
        return [weights_of(network) for network in networks]

    def _class_weights(self, class_sizes: np.ndarray) -> np.ndarray:
        """Inverse frequencies to the power `balance`; zero for a class with no samples."""
        frequencies = np.maximum(class_sizes / class_sizes.sum(), MIN_CLASS_FREQUENCY)
        weights = np.where(class_sizes > 0, frequencies**-self.balance, 0)
        return weights.astype(np.float32)

    def _learning_rate(self, step: int) -> float:
        """Steps count from 1."""
        rising = step / (WARM_UP_SHARE * self.steps)
        falling = (self.steps + 1 - step) / (DECAY_SHARE * self.steps)
        return self.rate * min(rising, falling, 1)

    def _fit(
        self, network: torch.nn.Module, batches: Iterable[Batch], class_weights: torch.Tensor, runtime: Runtime
    ) -> np.ndarray:
        """Returns each step's loss and accuracy."""
        optimisers = _optimisers(network, self.decay, runtime.dtype)
        history = []
        for step, (inputs, labels) in enumerate(batches, start=1):
            if labels.ndim == 1:
                labels = np.eye(len(class_weights), dtype=np.float32)[labels]
            targets = runtime.to_device(labels)
            with runtime.autocast():
                logits = network(*runtime.to_device(inputs))
            loss = segmentation_loss(logits.float(), targets, class_weights)
            loss.backward()
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = self._learning_rate(step)
                optimiser.step()
                optimiser.zero_grad()
            loss_value = loss.item()
            if not np.isfinite(loss_value):
                raise UserError(f"training diverged at step {step}; lower training.rate")
            is_correct = targets.gather(1, logits.argmax(1, keepdim=True)) > 0
            accuracy = 100 * is_correct.float().mean().item()
            history.append((loss_value, accuracy))
        return np.array(history)


def segmentation_loss(logits: torch.Tensor, targets: torch.Tensor, class_weights: torch.Tensor) -> torch.Tensor:
    """Weighted cross-entropy, plus one minus the mean soft IoU of the classes that the batch holds.

    `targets` has each sample's weight at the classes that it may be of. They share it by their probabilities.
    """
    log_probabilities = logits.T.contiguous().log_softmax(0)  # (classes, samples), which is faster
    probabilities = log_probabilities.exp()
    allowed = targets.T.contiguous()
    sample_weights = allowed.amax(0)
    shares = (allowed > 0) * probabilities.detach().clamp(min=MIN_PROBABILITY)
    one_hot = sample_weights * shares / shares.sum(0).clamp(min=MIN_PROBABILITY)
    class_sizes = one_hot.sum(1)

    log_likelihoods = (log_probabilities * one_hot).sum(1)
    cross_entropy = -(class_weights @ log_likelihoods) / (class_weights @ class_sizes)

    intersections = (probabilities * one_hot).sum(1)
    unions = probabilities @ sample_weights + class_sizes - intersections
    soft_ious = intersections / (unions + 1)
    present_classes = (class_sizes > 0).sum()
    return cross_entropy + 1 - soft_ious.sum() / present_classes


def _optimisers(network: torch.nn.Module, weight_decay: float, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Muon for the matrices of the hidden layers, and Adam for the rest."""
    hidden = []
    others = []
    for name, weight in network.named_parameters():
        if weight.ndim > 1 and "classifier" not in name:
            hidden.append(weight)
        else:
            others.append(weight)
    return [Muon(hidden, weight_decay, dtype), torch.optim.Adam(others, fused=True)]
