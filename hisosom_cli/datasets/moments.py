"""Hu's seven moment invariants, the image features of the paper's section 4."""

import numpy as np


def hu_moments(images: np.ndarray) -> np.ndarray:
    """Return the invariants (n, 7) of non-empty grey images (n, rows, columns).

    Rows are the first coordinate, as in scikit-image. That fixes the sign of the seventh, which
    alone tells a shape from its mirror image.
    """
    _, rows, columns = images.shape
    # raw[:, p, q] sums row^p column^q. Double precision, because centring cancels most digits.
    raw = _powers(rows).T @ (images.astype(np.float64) @ _powers(columns))
    area = raw[:, 0, 0]
    m = raw.transpose(1, 2, 0) / area

    # With w = row + i column, a rotation only turns the phase of c_pq, the mean of w^p conj(w)^q
    # about the centroid. Hu's invariants are products in which the phases cancel.
    w = m[1, 0] + 1j * m[0, 1]
    ww = abs(w) ** 2
    c11 = m[2, 0] + m[0, 2] - ww
    c20 = m[2, 0] - m[0, 2] + 2j * m[1, 1] - w**2
    c30 = m[3, 0] - 3 * m[1, 2] + 1j * (3 * m[2, 1] - m[0, 3]) - 3 * w * c20 - w**3
    c21 = m[3, 0] + m[1, 2] + 1j * (m[2, 1] + m[0, 3]) - w.conj() * c20 - w * (2 * c11 + ww)
    c11, c20, c30, c21 = c11 / area, c20 / area, c30 / area**1.5, c21 / area**1.5
    twist = c30 * c21.conj() ** 3
    lean = c20 * c21.conj() ** 2
    return np.column_stack(
        [c11, abs(c20) ** 2, abs(c30) ** 2, abs(c21) ** 2, twist.real, lean.real, twist.imag]
    )


def smooth_features(hu: np.ndarray) -> np.ndarray:
    """Rescale the invariants (n, 7) so that they change evenly as a shape does.

    The invariants are polynomials of degree 1 to 4 in the moments, so most images sit close to
    zero. The usual signed logarithm cures that but jumps wherever one changes sign, and a signed
    root is infinitely steep there. Dividing the signed ones by the sizes of their own factors
    leaves a low power of a size times the cosine or sine of a phase, which crosses zero gently
    and so can be interpolated. The powers were chosen on random views; nearby ones do as well.
    """
    h1, h2, h3, h4, h5, h6, h7 = hu.T
    c20, c30, c21 = np.sqrt([h2, h3, h4])
    # Third moments are taken relative to the shape's spread, as skewness is.
    spread = h1**1.5
    # A symmetric shape has a zero above each zero divisor.
    tiny = np.finfo(np.float64).tiny
    twist = np.maximum(c30 * (c21 * spread) ** 1.5, tiny)
    lean = np.maximum(c20 * c21 * spread, tiny)
    return np.column_stack(
        [np.log(h1), c20, c30 / spread, c21 / spread, h5 / twist, h6 / lean, h7 / twist]
    )


def _powers(size: int) -> np.ndarray:
    """Return the powers 0 to 3 of each pixel's offset from the middle, as (size, 4)."""
    return np.vander(np.arange(size) - (size - 1) / 2, 4, increasing=True)
