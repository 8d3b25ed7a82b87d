//! Between NumPy's arrays and the library's rows and pictures.

use hashfield::{ColorSpace, Error, FloatPicture};
use numpy::{AllowTypeChange, Element, PyArray1, PyArrayDyn, PyArrayLikeDyn, PyArrayMethods};
use pyo3::prelude::*;

use crate::error::Result;

/// Whatever `numpy.asarray` takes, as `T`.
pub type ArrayLike<'py, T> = PyArrayLikeDyn<'py, T, AllowTypeChange>;

pub type Array<'py, T> = Bound<'py, PyArrayDyn<T>>;

pub fn array<'py, T: Element>(py: Python<'py>, values: &[T], shape: &[usize]) -> Result<Array<'py, T>> {
    Ok(PyArray1::from_slice(py, values).reshape(shape)?)
}

pub fn array_of_rows<'py, T: Element, const N: usize>(py: Python<'py>, rows: &[[T; N]]) -> Result<Array<'py, T>> {
    array(py, rows.as_flattened(), &[rows.len(), N])
}

/// The values of `given`, with the last axis varying fastest, and its shape.
pub fn values<T: Element + Copy>(given: &ArrayLike<T>) -> (Vec<T>, Vec<usize>) {
    let view = given.as_array();
    (view.iter().copied().collect(), view.shape().to_vec())
}

/// The rows of an array of the shape `[*, N]`.
pub fn rows<T: Element + Copy, const N: usize>(name: &str, given: &ArrayLike<T>) -> Result<Vec<[T; N]>> {
    match values(given) {
        (values, shape) if shape.len() == 2 && shape[1] == N => Ok(values.as_chunks().0.to_vec()),
        (_, shape) => Err(misshapen(name, &format!("[*, {N}]"), &shape)),
    }
}

pub fn misshapen(name: &str, wanted: &str, shape: &[usize]) -> crate::error::Exception {
    Error::invalid(format!("`{name}` must have the shape {wanted}, not {shape:?}")).into()
}

/// A side of a picture or a volume. One that is too long stays so, for the library to refuse.
pub fn side(length: usize) -> u32 {
    u32::try_from(length).unwrap_or(u32::MAX)
}

/// The picture of `[height, width]` or `[height, width, channels]`. Unsigned integers are shares of their type's range.
pub fn picture(pixels: &Bound<PyAny>, space: ColorSpace) -> Result<FloatPicture> {
    let pixels = pixels.py().import("numpy")?.call_method1("asarray", (pixels,))?;
    let white = match &*pixels.getattr("dtype")?.getattr("name")?.extract::<String>()? {
        "uint8" => 255.0,
        "uint16" => 65535.0,
        "float16" | "float32" | "float64" => 1.0,
        other => return Err(Error::invalid(format!("`pixels` must be uint8, uint16 or floats, not {other}")).into()),
    };
    let (mut values, shape) = values::<f32>(&pixels.extract()?);
    values.iter_mut().for_each(|value| *value /= white);
    let (size, channels) = match shape[..] {
        [height, width, ref channels @ ..] if channels.len() <= 1 => {
            ([width, height].map(side), channels.iter().product())
        }
        _ => return Err(misshapen("pixels", "[height, width, channels]", &shape)),
    };
    with_alpha(&mut values, channels, space, |color, alpha| color * alpha);
    Ok(FloatPicture::new(size, channels, space, values)?)
}

/// The inverse of [`picture`]: `[height, width, channels]`.
pub fn array_of_picture<'py>(py: Python<'py>, picture: &FloatPicture) -> Result<Array<'py, f32>> {
    let ([width, height], mut values) = (picture.size().map(|side| side as usize), picture.values().to_vec());
    with_alpha(
        &mut values,
        picture.channels(),
        picture.space(),
        |color, alpha| if alpha > 0.0 { color / alpha } else { color },
    );
    array(py, &values, &[height, width, picture.channels()])
}

/// Combines each colour with its pixel's alpha, if there is one. The library's is premultiplied, and that of arrays straight.
fn with_alpha(values: &mut [f32], channels: usize, space: ColorSpace, combine: fn(f32, f32) -> f32) {
    if matches!(channels, 2 | 4) && space != ColorSpace::Data {
        for (alpha, colors) in values.chunks_mut(channels).filter_map(<[f32]>::split_last_mut) {
            colors.iter_mut().for_each(|color| *color = combine(*color, *alpha));
        }
    }
}
