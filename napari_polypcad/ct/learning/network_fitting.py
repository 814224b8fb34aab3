"""Train the networks with AdamW (Loshchilov and Hutter 2019). The settings were chosen on patients left out."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from napari_polypcad.ct.candidates.walking import SPOKES
from napari_polypcad.ct.model.network import LOG_SIZE_FACTOR, LOGIT, NEIGHBOURS, OPPOSITE, Network

WIDTH, HEAD_WIDTH = 48, 64
_EPOCHS = 14
_BATCH = 128
_FEWEST_STEPS, _MOST_SCORING_STEPS, _MOST_SIZING_STEPS = 30, 7000, 2500
_RATE, _WARM_UP_STEPS, _DECAY = 3e-3, 50, 0.1
_MOMENTUM_KEPT, _ENERGY_KEPT = 0.9, 0.99
_PROFILE_NOISE, _FEATURE_NOISE = 0.15, 0.3  # added to the inputs, so that the few patients are not learnt by heart
_SIZING_NOISE_SHARE = 0.3
_SIZE_HUBER = 0.05  # errors of the log size beyond this weigh the same, so poor outlines do not pull the rest


def new_network(feature_count: int, values_a_spoke: int, rng: np.random.Generator) -> Network:
    """With random weights, and outputs of 0."""
    shapes = ((2 * values_a_spoke, WIDTH), (3 * WIDTH, WIDTH), (2 * WIDTH + feature_count, HEAD_WIDTH))
    layers = [np.vstack([rng.normal(0, shape[0] ** -0.5, shape), np.zeros(shape[1])]) for shape in shapes]
    return Network(*(layer.astype(np.float32) for layer in (*layers, np.zeros((HEAD_WIDTH + 1, 2)))))


def _gradient(inputs: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Of a dense layer, from the error at its outputs."""
    flat = error.reshape(-1, error.shape[-1])
    return np.vstack([inputs.reshape(len(flat), -1).T @ flat, flat.sum(axis=0)])


def _error_before(layer: np.ndarray, error: np.ndarray) -> np.ndarray:
    return (error.reshape(-1, error.shape[-1]) @ layer[:-1].T).reshape(*error.shape[:-1], -1)


def gradients(network: Network, values: list[np.ndarray], at_output: np.ndarray) -> list[np.ndarray]:
    """For each layer, from `forward`'s values and the loss's gradient at the output."""
    spoke_in, spoke, ring_in, ring, head_in, head, _ = values
    at_head = _error_before(network.out, at_output) * (head > 0)
    pooled = _error_before(network.head, at_head)[:, None]
    is_largest = ring == head_in[:, None, WIDTH : 2 * WIDTH]
    at_ring = (pooled[..., :WIDTH] / SPOKES + pooled[..., WIDTH : 2 * WIDTH] * is_largest) * (ring > 0)
    own, beside, opposite = np.split(_error_before(network.ring, at_ring), 3, axis=2)
    at_spoke = (own + NEIGHBOURS @ beside + OPPOSITE @ opposite) * (spoke > 0)
    return list(map(_gradient, (spoke_in, ring_in, head_in, head), (at_spoke, at_ring, at_head, at_output)))


def _batches(chance: np.ndarray, most_steps: int, rng: np.random.Generator) -> np.ndarray:
    """(steps, _BATCH) rows, each drawn with its chance in every epoch."""
    steps = np.clip(int(_EPOCHS * chance.sum()) // _BATCH, _FEWEST_STEPS, most_steps)
    return rng.choice(len(chance), (steps, _BATCH), p=chance / chance.sum())


def _fit(
    x: np.ndarray,
    profiles: np.ndarray,
    batches: np.ndarray,
    output: int,
    loss_slope: Callable[[np.ndarray, np.ndarray], np.ndarray],
    noise: float,
    rng: np.random.Generator,
) -> Network:
    """Train one output on `batches` of rows. `loss_slope` takes a batch's outputs and rows."""
    network, x = new_network(x.shape[1], profiles[0, 0].size, rng), x.astype(np.float32)
    momenta, energies = ([np.zeros_like(layer) for layer in network.layers] for _ in range(2))
    jitter = noise * _PROFILE_NOISE * rng.standard_normal((5 * _BATCH, *profiles.shape[1:]), np.float32)
    error = np.zeros((_BATCH, 2), np.float32)
    with threadpool_limits(1):  # the matrices are small, so threads would mostly wait for each other
        for step, rows in enumerate(batches, 1):
            noisy_x = x[rows] + noise * _FEATURE_NOISE * rng.standard_normal((_BATCH, x.shape[1]), np.float32)
            first = rng.integers(4 * _BATCH)
            values = network.forward(noisy_x, profiles[rows] + jitter[first : first + _BATCH])
            error[:, output] = loss_slope(values[-1][:, output], rows) / _BATCH
            rate = _RATE * min(step / _WARM_UP_STEPS, 1) * (1 - step / len(batches))
            for layer, gradient, momentum, energy in zip(
                network.layers, gradients(network, values, error), momenta, energies, strict=True
            ):
                momentum += (1 - _MOMENTUM_KEPT) * (gradient - momentum)
                energy += (1 - _ENERGY_KEPT) * (gradient**2 - energy)
                layer -= rate * (momentum / (np.sqrt(energy / (1 - _ENERGY_KEPT**step)) + 1e-8) + _DECAY * layer)
    return network


def fit_scoring_network(
    x: np.ndarray, profiles: np.ndarray, is_polyp: np.ndarray, chance: np.ndarray, seed: int
) -> Network:
    """`chance` is how likely each row is to be drawn in an epoch: most are plain folds and teach little."""
    rng = np.random.default_rng(seed)
    batches = _batches(chance, _MOST_SCORING_STEPS, rng)
    return _fit(x, profiles, batches, LOGIT, lambda logits, rows: expit(logits) - is_polyp[rows], 1, rng)


def fit_sizing_network(x: np.ndarray, profiles: np.ndarray, log_size_factors: np.ndarray, seed: int) -> Network:
    rng = np.random.default_rng(seed)

    def huber_slope(outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.clip((outputs - log_size_factors[rows]) / _SIZE_HUBER, -1, 1)

    batches = _batches(np.ones(len(x)), _MOST_SIZING_STEPS, rng)
    return _fit(x, profiles, batches, LOG_SIZE_FACTOR, huber_slope, _SIZING_NOISE_SHARE, rng)
