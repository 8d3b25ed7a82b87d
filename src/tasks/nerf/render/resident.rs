//! Views that stay on the device.

use std::time::Duration;

use super::{CENTER, COLORS, FIRST_RAY, MOMENT, Nerf, RAYS, Renderer, TILE, Tone, pixel_of};
use crate::graph::{Columns, Program, Rows, Thread};
use crate::rays::{DeviceCamera, LensKinds};
use crate::tasks::replay::{PIXEL_COLUMNS, Replay, Slots};
use crate::{Array, Camera, Graph, RenderOptions, Result, RowCount, block_on};

/// The words of the input's frame are the rotation from the grid's axes to its own, column by column, and the grid's
/// scale.
const SCALE: u32 = 9;

/// The program that moves a renderer's results into any array of one layout.
pub(super) struct Placement {
    layout: Columns,
    /// What stands for that array.
    pixels: Array,
    program: Program,
}

impl Nerf {
    /// As [`render_with`](Self::render_with), into an array on the model's device, and without waiting. The view is
    /// always [transparent](RenderOptions::transparent) where the model holds nothing.
    ///
    /// `pixels` has a row for each pixel, from the top left. Its four columns get [`Rendering::color`], and a fifth, if
    /// there is one, [`Rendering::depth`]. Another view of the same size into the same array allocates nothing.
    ///
    /// # Errors
    /// As `render_with`; and if the array has another shape.
    ///
    /// [`Rendering::color`]: super::Rendering::color
    /// [`Rendering::depth`]: super::Rendering::depth
    pub fn render_into(&self, camera: &Camera, options: &RenderOptions, pixels: &mut Array) -> Result<()> {
        pixels.expect("pixels", camera.size[0] as usize * camera.size[1] as usize, pixels.columns().clamp(4, 5))?;
        pixels.unshare()?;
        let visit = async |renderer: &mut Renderer, _| {
            let placement = match renderer.placement.take().filter(|old| old.layout == pixels.layout()) {
                Some(placement) => placement,
                None => self.placement(renderer, pixels, None)?,
            };
            renderer.queue()?;
            let Placement { pixels: own, program, .. } = renderer.placement.insert(placement);
            program.run_with(&[(own, pixels)]).map(|()| Duration::ZERO)
        };
        block_on(self.in_chunks(camera, options, visit)).map(drop)
    }

    /// With proposals, a ray takes much memory, and so there is room for a quarter of the `pixels`.
    pub(crate) fn replay(&self, pixels: u32, options: &RenderOptions) -> Result<Replay> {
        let capacity = if self.recipe.settings.proposals == 0 { pixels } else { pixels / 4 };
        let camera = self.orbit(1)[0].resized([1, 1]);
        let mut renderer = Renderer::new(self, capacity, LensKinds::of([&camera]), options.normals)?;
        renderer.passes = vec![CENTER];
        renderer.chunk.write_words(0, &self.view_words(&camera, options)?)?;
        let pixels = Array::zeros(self.device(), capacity as usize, PIXEL_COLUMNS)?;
        let placement = self.placement(&renderer, &pixels, Some(self.recipe.settings.tone()))?;
        let (words, target) = (renderer.chunk.clone(), pixels.clone());
        let corrections = self.corrections.as_ref().filter(|_| self.recipe.refine.blend);
        let colors = corrections.map(|it| (COLORS, it.blended_colors()));
        let slots = Slots { rays: Some(RAYS), time: self.times().map(|_| MOMENT), slice: None, colors };
        let run = move || renderer.queue().and_then(|()| placement.program.run_with(&[(&placement.pixels, &target)]));
        Ok(Replay { words, slots, pixels, run: Box::new(run) })
    }

    /// If the colours' `tone` is given, they are turned into sRGB.
    fn placement(&self, renderer: &Renderer, like: &Array, tone: Option<Tone>) -> Result<Placement> {
        let (graph, to_input) = (Graph::new(self.device()), self.bounds.rotation().transpose().as_mat3());
        let frame = [&to_input.to_cols_array()[..], &[self.bounds.scale() as f32]].concat();
        let (frame, pixels) = (Array::new(self.device(), frame.len(), &frame)?, graph.input_like(1, like)?);
        let rays = Rows::counted(renderer.capacity as usize, &RowCount::at(&renderer.chunk, RAYS)?);
        graph.for_each("nerf_place", rays, |thread| place(thread, renderer, &frame, &pixels, tone))?;
        Ok(Placement { layout: like.layout(), pixels, program: graph.compile()? })
    }
}

/// Per ray: its pixel's values.
fn place(thread: Thread, renderer: &Renderer, frame: &Array, pixels: &Array, tone: Option<Tone>) {
    let (chunk, frame) = (thread.first(&renderer.chunk), thread.first(frame));
    let [width, height] = DeviceCamera::load(chunk, &renderer.lenses).size.map(|side| side.to_int());
    let [x, y] = pixel_of(chunk.int(FIRST_RAY) + thread.index(), (width + (TILE - 1)) / TILE);
    thread.guard(x.lt(width) & y.lt(height));

    let [alpha, red, green, blue, distance] = thread.row(&renderer.blends).reals(0);
    let (opacity, mut color) = (alpha.min(1.0), [red, green, blue]);
    if renderer.normals {
        let [a, b, c] = [0, 1, 2].map(|i| frame.real(i) * red + frame.real(3 + i) * green + frame.real(6 + i) * blue);
        let length = (a * a + b * b + c * c).sqrt();
        color = [a, b, c].map(|component| (0.5 + 0.5 * length.gt(0.0).select(component / length, 0.0)) * opacity);
    } else if let Some(tone) = tone {
        color = color.map(|channel| tone.to_srgb(channel, opacity));
    }
    let depth = alpha.gt(0.0).select(distance / alpha / frame.real(SCALE), 0.0);
    pixels.row(y * width + x).set_reals(0, &[color[0], color[1], color[2], opacity, depth][..pixels.columns()]);
}
