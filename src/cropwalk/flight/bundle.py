"""Bundle adjustment: the poses, lenses and tie points that best fit the photos and their GPS.

Each camera has six unknowns (a move, and a turn about the world's axes), each lens three, and each
point three. The points are eliminated (Schur's complement), which leaves a system as sparse as the
photos' overlaps. All residuals are in standard deviations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from cropwalk.core.types import Array
from cropwalk.flight.camera import Camera
from cropwalk.flight.rows import sums
from cropwalk.flight.ties import Ties

MOST_STEPS = 25
NOISE_PX = 0.5
"""Of a feature, in working pixels."""
MOUNT_RAD = np.radians(1)
"""A camera may sit askew by this, in the same way for every photo."""
SAMPLES = 32
_UNKNOWN_ANGLES_RAD = np.radians([15, 15, 90])
_LENS = {True: (0.02, 0.01, 0.005), False: (0.05, 0.1, 0.05)}
"""The errors of a lens's `correction`, with and without a calibration."""


@dataclass(frozen=True)
class Bundle:
    """`residual_px` is each tie's. `doubt_m` is each point's error east, north and up.

    That is what the photos' own errors leave. An error that all their positions share is not in it.
    """

    cameras: list[Camera]
    points_m: Array
    residual_px: Array
    doubt_m: Array


def adjust(cameras: Sequence[Camera], ties: Ties, points_m: Array) -> Bundle:
    """Gauss-Newton steps from these cameras, which are also the priors, and these points."""
    count = len(cameras)
    kinds = {lens: i for i, lens in enumerate(dict.fromkeys(c.lens.optics for c in cameras))}
    lens_of = np.array([kinds[camera.lens.optics] for camera in cameras])
    prior_rotation = Rotation.from_matrix([camera.rotation for camera in cameras])
    prior_m = np.array([camera.position_m for camera in cameras])
    lens_errors = [_LENS[optics.distortion is not None] for optics in kinds]
    errors = np.concatenate([*map(_pose_errors, cameras), *lens_errors])
    columns = np.hstack([
        6 * ties.photo[:, None] + np.arange(6),
        6 * count + 3 * lens_of[ties.photo, None] + np.arange(3),
    ])  # fmt: skip
    position_m, rotation, lenses = prior_m, prior_rotation, np.zeros((len(kinds), 3))
    is_settled, width = False, np.inf
    for step in range(MOST_STEPS + 1):
        offset_m = points_m[ties.point] - position_m[ties.photo]
        miss, by_camera, by_point = _projected(
            ties, offset_m, rotation.as_matrix()[ties.photo], lenses[lens_of[ties.photo]]
        )
        size = np.hypot(*miss.T)
        # Cauchy weights, which narrow as the fit improves, so that false matches lose their say.
        width = max(3 * float(np.median(size)), 3 * NOISE_PX)
        weight = 1 / np.hypot(1, size / width) / (width / 3)
        pose_miss = np.hstack([position_m - prior_m, (rotation * prior_rotation.inv()).as_rotvec()])
        prior_miss = np.append(pose_miss, lenses)
        trust = 1 / errors / np.sqrt(np.maximum(np.abs(prior_miss) / errors / 3, 1))
        damping = 1 / sums(ties.point, (offset_m**2).sum(axis=1) / ties.views, len(points_m))
        solve = _solver(ties, columns, by_camera, by_point, weight, trust, 10 * damping)
        if is_settled or step == MOST_STEPS:
            break
        change, moves = solve(
            -(miss * weight[:, None]).reshape(-1, 1), -(prior_miss * trust)[:, None]
        )
        poses = change[: 6 * count].reshape(-1, 6)
        position_m, points_m = position_m + poses[:, :3], points_m + moves[..., 0]
        rotation = Rotation.from_rotvec(poses[:, 3:]) * rotation
        lenses = lenses + change[6 * count :].reshape(-1, 3)
        is_settled = np.quantile(np.hypot(*moves[:, :2, 0].T) * np.sqrt(damping), 0.9) < 3e-4

    # The answer to random errors of the expected size is a sample of the answer's own error.
    rng, matrices = np.random.default_rng(0), rotation.as_matrix()
    askew = np.zeros((len(errors), SAMPLES))
    askew[: 6 * count].reshape(count, 6, -1)[:, 3:] = matrices @ rng.normal(
        0, MOUNT_RAD, (3, SAMPLES)
    )
    noise = rng.standard_normal((miss.size, SAMPLES), np.float32)
    _, moves = solve(noise, rng.standard_normal(askew.shape) + askew * trust[:, None])
    adjusted = [
        replace(c, lens=replace(c.lens, correction=tuple(lenses[k])), position_m=at, rotation=turn)
        for c, k, at, turn in zip(cameras, lens_of, position_m, matrices, strict=True)
    ]
    return Bundle(adjusted, points_m, size, np.sqrt((moves**2).mean(axis=2)))


def _pose_errors(camera: Camera) -> Array:
    angles = camera.attitude_rad * np.array([1, 1, 2])  # A compass is worse than a level.
    known = angles if camera.has_heading else _UNKNOWN_ANGLES_RAD
    return np.append(camera.gps_m * np.array([1, 1, 1.5]), known)


def _projected(ties: Ties, offset_m: Array, rotation: Array, lens: Array) -> tuple[Array, ...]:
    """(N, 2) misses in working pixels, and their slopes by camera and lens, and by point."""
    inside = np.einsum("nji,nj->ni", rotation, offset_m)
    depth_m = np.maximum(inside[:, 2:], 0.05 * np.linalg.norm(offset_m, axis=1, keepdims=True))
    ideal = inside[:, :2] / depth_m
    powers = (ties.plane**2).sum(axis=1, keepdims=True) ** np.arange(3)
    gain, to_px = 1 + (lens * powers).sum(axis=1, keepdims=True), 1 / ties.pixel_rad[:, None]
    axes = rotation.transpose(0, 2, 1)
    by_point = (axes[:, :2] - ideal[..., None] * axes[:, 2:]) * (gain * to_px / depth_m)[..., None]
    by_turn = np.cross(by_point, offset_m[:, None])
    by_lens = (ideal * to_px)[..., None] * powers[:, None]
    return (ideal * gain - ties.plane) * to_px, np.dstack([-by_point, by_turn, by_lens]), by_point


def _solver(
    ties: Ties,
    columns: Array,
    by_camera: Array,
    by_point: Array,
    weight: Array,
    trust: Array,
    damping: Array,
) -> Callable[[Array, Array], tuple[Array, Array]]:
    """Least squares for K wanted changes of the ties' and the priors' residuals at once.

    It gives (unknowns, K) changes of the cameras and lenses, and (points, 3, K) of the points.
    """

    def matrix(slopes: Array, at: Array, width: int) -> sparse.csr_array:
        starts = np.arange(2 * len(at) + 1) * at.shape[1]
        values = (slopes * weight[:, None, None]).ravel(), at.repeat(2, axis=0).ravel(), starts
        return sparse.csr_array(values, (2 * len(at), width))

    count, weighted = len(damping), by_point * weight[:, None, None]
    own = sums(ties.point, weighted.transpose(0, 2, 1) @ weighted, count)
    # With each point's unknowns in these units, their own block is the identity.
    units = np.linalg.cholesky(np.linalg.inv(own + damping[:, None, None] * np.eye(3)))
    cameras = matrix(by_camera, columns, len(trust))
    points = matrix(by_point @ units[ties.point], 3 * ties.point[:, None] + np.arange(3), 3 * count)
    across = cameras.T.tocsr()
    coupling = across @ points
    reduced = across @ cameras - coupling @ coupling.T + sparse.diags_array(trust**2)
    factors = splu(reduced.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})

    def solve(of_ties: Array, of_priors: Array) -> tuple[Array, Array]:
        pull = points.T @ of_ties
        change = factors.solve(across @ of_ties + trust[:, None] * of_priors - coupling @ pull)
        return change, units @ (pull - coupling.T @ change).reshape(count, 3, -1)

    return solve
