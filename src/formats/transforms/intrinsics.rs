//! The keys that describe a camera. Each may stand in a frame, or at the top of the file for all frames.

use std::f64::consts::PI;

use crate::Lens;
use crate::data::picture::MAX_SIDE;
use crate::formats::values::{Parsed, Section, count, matrix, number, numbers};
use crate::formats::{Focal, Intrinsics, matrices};

/// A frame's keys and the file's, in that order of priority.
pub(super) struct Scopes<'a>(pub [&'a Section<'a>; 2]);

impl<'a> Scopes<'a> {
    pub fn intrinsics(&self) -> Parsed<Intrinsics> {
        let side = |keys: [&'static str; 2]| {
            self.first(|scope| {
                let [short, long] =
                    keys.map(|key| scope.read(key, "a whole number from 1 to 65535", |v| count(v, MAX_SIDE)));
                Ok(short?.or(long?))
            })
        };
        let size = match (side(["w", "width"])?, side(["h", "height"])?) {
            (Some(width), Some(height)) => Some([width, height]),
            (None, None) => None,
            _ => return Err(format!("{} and h must be given together", self.0[0].name("w"))),
        };
        let lens = self.lens()?;
        let principal = [self.number("cx")?, self.number("cy")?];
        let focal = self.first(focal);
        // Panoramas come with focal lengths too, which mean nothing.
        if let Some(panorama) = Intrinsics::panorama(size, lens) {
            return Ok(panorama);
        }
        // Other dialects use the matrix's keys for other things, so it counts only where it is needed.
        let focal = focal?.filter(|_| !(self.has("from_na") && self.has("intrinsic_matrix")));
        if let Some(focal) = focal {
            return Ok(Intrinsics { size, focal, principal, lens });
        }
        let read = |key| self.first(|scope| scope.read(key, "a 3×3 or 4×4 matrix", matrix));
        match read("intrinsic_matrix")?.map_or_else(|| read("intrinsics"), |values| Ok(Some(values)))? {
            Some(values) => Ok(Intrinsics { size, lens, ..matrices::intrinsics(&values)? }),
            None => {
                Err(format!("the focal length is missing: give {}, camera_angle_x or x_fov", self.0[0].name("fl_x")))
            }
        }
    }

    pub fn lens(&self) -> Parsed<Lens> {
        for (key, lens) in [("ftheta_p0", "f-theta"), ("orthographic", "orthographic")] {
            if let Some(scope) = self.0.iter().find(|scope| scope.value(key).is_some_and(|value| value != false)) {
                return Err(format!("{}: the {lens} lens is not supported", scope.name(key)));
            }
        }
        let listed = self.first(|scope| scope.read("distortion_params", "[k1, k2, k3, k4, p1, p2]", numbers::<6>))?;
        let [k1, k2, k3, k4, p1, p2] = listed.unwrap_or_default();
        let term = |key, default| Ok::<_, String>(self.number(key)?.unwrap_or(default));
        let k @ [k1, k2, k3, k4] = [term("k1", k1)?, term("k2", k2)?, term("k3", k3)?, term("k4", k4)?];
        let (k5, k6, p) = (term("k5", 0.0)?, term("k6", 0.0)?, [term("p1", p1)?, term("p2", p2)?]);

        let expected = "PINHOLE, SIMPLE_PINHOLE, RADIAL, SIMPLE_RADIAL, OPENCV, FULL_OPENCV, OPENCV_FISHEYE, \
                        RADIAL_FISHEYE, SIMPLE_RADIAL_FISHEYE or EQUIRECTANGULAR";
        let rational = Lens::FullOpenCv { k: [k1, k2, k3, k4, k5, k6], p };
        let perspective = if [k5, k6] == [0.0; 2] { Lens::radial(k, p) } else { rational };
        let fisheye = if p == [0.0; 2] { Lens::Fisheye { k } } else { Lens::TangentialFisheye { k, p } };
        let lens = self.first(|scope| {
            let named =
                scope.read("camera_model", expected, |name| match name.as_str()?.trim().to_uppercase().as_str() {
                    "PINHOLE" | "SIMPLE_PINHOLE" | "RADIAL" | "SIMPLE_RADIAL" | "OPENCV" | "PERSPECTIVE" => {
                        Some(perspective)
                    }
                    "FULL_OPENCV" => Some(rational),
                    "SIMPLE_FISHEYE" | "OPENCV_FISHEYE" | "RADIAL_FISHEYE" | "SIMPLE_RADIAL_FISHEYE" | "FISHEYE" => {
                        Some(fisheye)
                    }
                    "EQUIRECTANGULAR" => Some(Lens::Equirectangular),
                    _ => None,
                })?;
            let flags = [scope.flag("is_fisheye")?, scope.flag("latlong")?, scope.flag("equirectangular")?];
            Ok(match flags {
                [Some(true), ..] => Some(fisheye),
                [_, Some(true), _] => Some(Lens::Equirectangular),
                // instant-ngp's key of this name spaces rows by the sine of latitude.
                [.., Some(true)] => named.or(Some(Lens::EqualArea)),
                [Some(false), ..] => named.or(Some(perspective)),
                _ => named,
            })
        })?;
        if lens == Some(fisheye) && [k5, k6] != [0.0; 2] {
            return Err(format!("{} and k6 must be 0 for a fisheye, which has only k1 to k4", self.0[0].name("k5")));
        }
        Ok(lens.unwrap_or(perspective))
    }

    fn has(&self, key: &str) -> bool {
        self.0.iter().any(|scope| scope.has(key))
    }

    fn number(&self, key: &'static str) -> Parsed<Option<f64>> {
        self.first(|scope| scope.number(key))
    }

    /// Reads both scopes, so that a value which is overridden is still checked and counts as known.
    pub fn first<T>(&self, read: impl Fn(&Section<'a>) -> Parsed<Option<T>>) -> Parsed<Option<T>> {
        let [frame, file] = self.0.map(read);
        Ok(frame?.or(file?))
    }
}

/// The focal lengths that one scope gives, if it gives any.
fn focal(scope: &Section) -> Parsed<Option<[Option<Focal>; 2]>> {
    let axis = |degrees, pixels, radians| {
        let angle =
            |key, expected, unit: f64| scope.read(key, expected, |value| Focal::of_angle(number(value)? * unit));
        let degrees = angle(degrees, "an angle between 0 and 180 degrees", PI / 180.0);
        let pixels = scope.positive(pixels).map(|pixels| pixels.map(Focal::Pixels));
        let radians = angle(radians, "an angle between 0 and π radians", 1.0);
        [degrees, pixels, radians].into_iter().find_map(Result::transpose).transpose()
    };
    let both = [axis("x_fov", "fl_x", "camera_angle_x")?, axis("y_fov", "fl_y", "camera_angle_y")?];
    Ok((both != [None; 2]).then_some(both))
}
