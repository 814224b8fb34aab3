"""Train the network with AdamW."""

import numpy as np
from scipy.special import expit

from napari_polypcad.ct.candidates.outline import SPOKES
from napari_polypcad.ct.model.network import NEIGHBOURS, OPPOSITE, Network

WIDTH, HEAD_WIDTH = 48, 64
EPOCHS = 24
_BATCH = 128
_RATE, _DECAY = 3e-3, 0.1
_NOISE = 0.15
_SIZE_WEIGHT, _SIZE_HUBER = 2.0, 0.05


def new_network(feature_count: int, values_a_spoke: int, rng: np.random.Generator) -> Network:
    shapes = ((2 * values_a_spoke, WIDTH), (3 * WIDTH, WIDTH), (2 * WIDTH + feature_count, HEAD_WIDTH), (HEAD_WIDTH, 2))
    layers = [np.vstack([rng.normal(0, shape[0] ** -0.5, shape), np.zeros(shape[1])]) for shape in shapes]
    layers[-1] *= 0.1
    return Network(*(layer.astype(np.float32) for layer in layers))


def _back(inputs: np.ndarray, layer: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A dense layer's gradient, and the error at its inputs."""
    flat = error.reshape(-1, error.shape[-1])
    gradient = np.vstack([inputs.reshape(len(flat), -1).T @ flat, flat.sum(axis=0)])
    return gradient, (flat @ layer[:-1].T).reshape(inputs.shape)


def gradients(network: Network, values: list[np.ndarray], error: np.ndarray) -> list[np.ndarray]:
    """For each layer, from `forward`'s values and the loss's gradient at the output."""
    spoke_in, spoke, ring_in, ring, head_in, head, _ = values
    out, error = _back(head, network.out, error)
    of_head, error = _back(head_in, network.head, error * (head > 0))
    of_mean, of_max = error[:, None, :WIDTH], error[:, None, WIDTH : 2 * WIDTH]
    error = of_mean / SPOKES + of_max * (ring == head_in[:, None, WIDTH : 2 * WIDTH])
    of_ring, error = _back(ring_in, network.ring, error * (ring > 0))
    own, beside, opposite = np.split(error, 3, axis=2)
    of_spoke, _ = _back(spoke_in, network.spoke, (own + NEIGHBOURS @ beside + OPPOSITE @ opposite) * (spoke > 0))
    return [of_spoke, of_ring, of_head, out]


def fit_network(
    x: np.ndarray,
    profiles: np.ndarray,
    is_polyp: np.ndarray,
    log_size_factor: np.ndarray,
    chance: np.ndarray,
    seed: int,
) -> Network:
    """`chance` is how likely each row is to be drawn in an epoch: most bumps are plain folds and teach little."""
    rng = np.random.default_rng(seed)
    network = new_network(x.shape[1], profiles[0, 0].size, rng)
    momenta, energies = ([np.zeros_like(layer) for layer in network.layers] for _ in range(2))
    x, jitter = x.astype(np.float32), _NOISE * rng.standard_normal((4 * _BATCH, *profiles.shape[1:]), np.float32)
    step = 0
    for epoch in range(EPOCHS):
        drawn = rng.permutation(np.flatnonzero(rng.random(len(x)) < chance))
        for first in range(0, len(drawn), _BATCH):
            rows, step = drawn[first : first + _BATCH], step + 1
            noisy_x = x[rows] + 2 * _NOISE * rng.standard_normal((len(rows), x.shape[1]), np.float32)
            values = network.forward(noisy_x, profiles[rows] + jitter[rng.integers(len(jitter), size=len(rows))])
            logits, sizes = values[-1].T
            size_error = (
                is_polyp[rows] * _SIZE_WEIGHT * np.clip((sizes - log_size_factor[rows]) / _SIZE_HUBER, -1, 1) / 4
            )
            error = np.column_stack([expit(logits) - is_polyp[rows], size_error]).astype(np.float32) / _BATCH
            rate = _RATE * min(step / 50, 1) * (1 - (epoch + first / len(drawn)) / EPOCHS)
            for layer, gradient, momentum, energy in zip(
                network.layers, gradients(network, values, error), momenta, energies, strict=True
            ):
                momentum += 0.1 * (gradient - momentum)
                energy += 0.01 * (gradient**2 - energy)
                layer -= rate * (momentum / (np.sqrt(energy / (1 - 0.99**step)) + 1e-8) + _DECAY * layer)
    return network
