//! The keys that describe a camera. Each may stand in a frame, or at the top of the file for all frames.

use std::f64::consts::PI;

use crate::Lens;
use crate::formats::keys::{Keys, Parsed, count, number, numbers};
use crate::formats::{Focal, Intrinsics};
use crate::picture::MAX_SIDE;

/// A frame's keys and the file's, in that order of priority.
pub(super) struct Scopes<'a>(pub [&'a Keys<'a>; 2]);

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
        let key = self.0[0].name("fl_x");
        let focal =
            focal?.ok_or_else(|| format!("the focal length is missing: give {key}, camera_angle_x or x_fov"))?;
        Ok(Intrinsics { size, focal, principal, lens })
    }

    pub fn lens(&self) -> Parsed<Lens> {
        for (key, lens) in [("ftheta_p0", "f-theta"), ("orthographic", "orthographic")] {
            if let Some(scope) = self.0.iter().find(|scope| scope.get(key).is_some_and(|value| value != false)) {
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
        let lens = self.first(|scope| {
            let named =
                scope.read("camera_model", expected, |name| match name.as_str()?.trim().to_uppercase().as_str() {
                    "PINHOLE" | "SIMPLE_PINHOLE" | "RADIAL" | "SIMPLE_RADIAL" | "OPENCV" | "PERSPECTIVE" => {
                        Some(perspective)
                    }
                    "FULL_OPENCV" => Some(rational),
                    "SIMPLE_FISHEYE" | "OPENCV_FISHEYE" | "RADIAL_FISHEYE" | "SIMPLE_RADIAL_FISHEYE" | "FISHEYE" => {
                        Some(Lens::Fisheye { k })
                    }
                    "EQUIRECTANGULAR" => Some(Lens::Equirectangular),
                    _ => None,
                })?;
            let flags = [scope.flag("is_fisheye")?, scope.flag("latlong")?, scope.flag("equirectangular")?];
            Ok(match flags {
                [Some(true), ..] => Some(Lens::Fisheye { k }),
                [_, Some(true), _] => Some(Lens::Equirectangular),
                // instant-ngp's key of this name spaces rows by the sine of latitude.
                [.., Some(true)] => named.or(Some(Lens::EqualArea)),
                [Some(false), ..] => named.or(Some(perspective)),
                _ => named,
            })
        })?;
        if matches!(lens, Some(Lens::Fisheye { .. })) && [p[0], p[1], k5, k6] != [0.0; 4] {
            return Err(format!(
                "{}, p2, k5 and k6 must be 0 for a fisheye, which has only k1 to k4",
                self.0[0].name("p1")
            ));
        }
        Ok(lens.unwrap_or(perspective))
    }

    fn number(&self, key: &'static str) -> Parsed<Option<f64>> {
        self.first(|scope| scope.number(key))
    }

    /// Reads both scopes, so that a value which is overridden is still checked and counts as known.
    fn first<T>(&self, read: impl Fn(&Keys<'a>) -> Parsed<Option<T>>) -> Parsed<Option<T>> {
        let [frame, file] = self.0.map(read);
        Ok(frame?.or(file?))
    }
}

/// The focal lengths that one scope gives, if it gives any.
fn focal(scope: &Keys) -> Parsed<Option<[Option<Focal>; 2]>> {
    let axis = |degrees, pixels, radians| {
        let angle = |key, expected, unit: f64| {
            scope.read(key, expected, |value| {
                let angle = number(value)? * unit;
                (0.0 < angle && angle < PI).then(|| Focal::Extent(2.0 * (angle / 2.0).tan()))
            })
        };
        let degrees = angle(degrees, "an angle between 0 and 180 degrees", PI / 180.0);
        let pixels = scope.positive(pixels).map(|pixels| pixels.map(Focal::Pixels));
        let radians = angle(radians, "an angle between 0 and π radians", 1.0);
        [degrees, pixels, radians].into_iter().find_map(Result::transpose).transpose()
    };
    let both = [axis("x_fov", "fl_x", "camera_angle_x")?, axis("y_fov", "fl_y", "camera_angle_y")?];
    Ok((both != [None; 2]).then_some(both))
}
