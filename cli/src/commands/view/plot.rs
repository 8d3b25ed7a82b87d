//! The loss over the steps, on a logarithmic scale.

use eframe::egui::{Align2, FontId, Sense, Stroke, Ui, pos2, remap, vec2};

/// The most points that are kept, however long training lasts.
const CAPACITY: usize = 256;

const HEIGHT: f32 = 110.0;

pub struct Plot {
    /// Steps, and the loss's logarithm to base 10.
    points: Vec<(u64, f32)>,
    /// The fewest steps between points.
    spacing: u64,
}

impl Plot {
    pub fn new() -> Self {
        Self { points: Vec::new(), spacing: 1 }
    }

    pub fn add(&mut self, steps: u64, loss: f32) {
        if loss.log10().is_finite() && self.points.last().is_none_or(|&(last, _)| steps >= last + self.spacing) {
            self.points.push((steps, loss.log10()));
        }
        if self.points.len() > CAPACITY {
            self.spacing = (2 * (steps - self.points[0].0) / CAPACITY as u64).max(1);
            self.points = self.points.iter().copied().step_by(2).collect();
        }
    }

    pub fn show(&self, ui: &mut Ui) {
        let (area, painter) = ui.allocate_painter(vec2(ui.available_width(), HEIGHT), Sense::hover());
        let (rect, visuals) = (area.rect.shrink(3.0), ui.visuals());
        painter.rect_filled(area.rect, 2.0, visuals.extreme_bg_color);
        let [(first, _), .., (last, _)] = self.points[..] else { return };
        let logs = || self.points.iter().map(|point| point.1);
        let low = logs().fold(f32::MAX, f32::min).floor();
        let high = logs().fold(low + 1.0, f32::max).ceil();
        let y = |log: f32| remap(log, low..=high, rect.bottom()..=rect.top());
        for decade in (low as i32..=high as i32).step_by(1 + (high - low) as usize / 6) {
            let (at, color) = (pos2(rect.right(), y(decade as f32)), visuals.weak_text_color());
            painter.hline(rect.x_range(), at.y, visuals.widgets.noninteractive.bg_stroke);
            let anchor = if decade == high as i32 { Align2::RIGHT_TOP } else { Align2::RIGHT_BOTTOM };
            painter.text(at, anchor, format!("1e{decade}"), FontId::monospace(9.0), color);
        }
        let x = |steps: u64| rect.left() + rect.width() * (steps - first) as f32 / (last - first) as f32;
        let line = self.points.iter().map(|&(steps, log)| pos2(x(steps), y(log))).collect();
        painter.line(line, Stroke::new(1.5, visuals.hyperlink_color));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_few_points_that_span_it_and_can_be_drawn() {
        let mut plot = Plot::new();
        for steps in 0..100_000 {
            plot.add(steps / 2, [0.0, f32::NAN, 0.1, f32::INFINITY, -1.0][steps as usize % 5]);
        }
        assert!((CAPACITY / 2..=CAPACITY).contains(&plot.points.len()));
        assert!(plot.points[0].0 == 1 && plot.points[plot.points.len() - 1].0 > 49_000);
        assert!(plot.points.is_sorted_by(|a, b| a.0 < b.0) && plot.points.iter().all(|point| point.1 == -1.0));
    }
}
