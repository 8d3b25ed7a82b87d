//! The encodings that have no parameters.

use std::f64::consts::PI;

use crate::kernel::Real;

/// The sine and cosine of `2^k π x` for each `k` below `count`.
pub(super) fn frequency(x: Real<'_>, count: usize) -> impl Iterator<Item = Real<'_>> {
    (0..count as i32).flat_map(move |k| <[_; 2]>::from((x * 2f32.powi(k)).sin_cos_pi()))
}

/// A triangle wave of period `2^(1 - k)` for each `k` below `count`, each a quarter period on from the last.
pub(super) fn triangle_wave(x: Real<'_>, count: usize) -> impl Iterator<Item = Real<'_>> {
    (0..count as i32).map(move |k| {
        let phase = x * 2f32.powi(k - 1) + k as f32 / 4.0;
        (phase - phase.floor() - 0.5).abs() * 4.0 - 1.0
    })
}

/// The mass that a quartic kernel about `x`, one bin in radius, leaves in each bin (Müller et al. 2019).
///
/// It touches three bins, so its integral is taken at two edges and not at all of them. The unit interval has one
/// image on either side, and mass beyond those is lost.
pub(super) fn one_blob(x: Real<'_>, bins: usize) -> Vec<Real<'_>> {
    let (n, last) = (bins as f32, bins as u32 - 1);
    let cell = (x * n).floor();
    let fraction = x * n - cell;
    let (left, right) = (quartic_integral(-fraction), quartic_integral(1.0 - fraction));
    let shares = [(-1.0, left), (0.0, right - left), (1.0, 1.0 - right)]
        .map(|(offset, mass)| (cell.ge(-n - offset) & cell.lt(2.0 * n - offset)).select(mass, 0.0));
    let middle = (cell + 2.0 * n).to_int() & last;
    let bin = |bin: u32| {
        let holders = [bin + 1, bin, bin + last].map(|holder| middle.equals(holder & last));
        holders.into_iter().zip(shares).fold(x.constant(0.0), |others, (holds, share)| match bins {
            1 | 2 => others + holds.select(share, 0.0), // Two shares can fall in one bin.
            _ => holds.select(share, others),
        })
    };
    (0..=last).map(bin).collect()
}

/// The integral of `15/16 (1 - t²)²` from -1 to `u`, for `|u| <= 1`.
fn quartic_integral(u: Real<'_>) -> Real<'_> {
    0.5 + u * (15.0 / 16.0 + u * u * (u * u * (3.0 / 16.0) - 5.0 / 8.0))
}

/// The real spherical harmonics `Y(l, m)` for `l < degree`, at index `l² + l + m`, of `2 · input - 1`.
///
/// Each is a constant, times a derivative of a Legendre polynomial in z, times a part of `(x + iy)^|m|`. Nothing is
/// normalised, so they are polynomials off the unit sphere too.
pub(super) fn spherical_harmonics<'t>(input: &[Real<'t>], degree: usize) -> Vec<Real<'t>> {
    let [x, y, z] = [0, 1, 2].map(|axis| input[axis] * 2.0 - 1.0);
    let mut harmonics = vec![x; degree * degree];
    let (mut real, mut imaginary) = (x, y);
    for m in 0..degree {
        let (mut before, mut legendre) = (None, x.constant((1..=m).map(|k| (2 * k - 1) as f32).product()));
        for l in m..degree {
            if l > m {
                let ratio = |numerator: usize| numerator as f32 / (l - m) as f32;
                let next = z * (legendre * ratio(2 * l - 1));
                (before, legendre) = (Some(legendre), before.map_or(next, |p: Real| next - p * ratio(l + m - 1)));
            }
            let factorials: f64 = (l - m + 1..=l + m).map(|k| k as f64).product();
            let norm = ((2 * l + 1) as f64 / (4.0 * PI * factorials)).sqrt();
            if m == 0 {
                harmonics[l * l + l] = legendre * norm as f32;
            } else {
                let radial = legendre * (norm * 2f64.sqrt() * (-1f64).powi(m as i32)) as f32;
                (harmonics[l * l + l + m], harmonics[l * l + l - m]) = (radial * real, radial * imaginary);
            }
        }
        if m > 0 {
            (real, imaginary) = (real * x - imaginary * y, real * y + imaginary * x);
        }
    }
    harmonics
}
