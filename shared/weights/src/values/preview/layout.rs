//! Where a preview lies in its tensor: its axes, its numbers, and how much of the tensor it covers.

use std::ops::Range;

use super::{Picture, Preview};
use crate::human;
use crate::quant::{Window, matrix};

/// An axis has at most this many ticks.
const MOST_TICKS: u64 = 8;

/// A row or column that is marked on an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tick {
    pub index: u64,
    /// Its middle, as a share of the axis.
    pub place: f64,
}

impl Preview {
    /// Whether its pictures are whole rectangles. One from a damaged link may not be.
    pub fn is_drawable(&self) -> bool {
        let is_rectangle =
            |picture: &Picture| picture.height() > 0 && picture.height() * picture.width == picture.values.len();
        is_rectangle(&self.picture) && self.scale_map.as_ref().is_none_or(is_rectangle)
    }

    /// In a stack of matrices, the one that the window lies in, unless it spans several.
    pub fn slice(&self) -> Option<u64> {
        let [(2..), height @ (1..), _] = self.shape[..] else { return None };
        let rows = &self.picture.window.rows;
        Some(rows.start / height).filter(|&first| first == rows.end.saturating_sub(1) / height)
    }

    /// The window, with rows counted from the top of its [`Preview::slice`].
    pub fn window_in_slice(&self) -> Window {
        let Window { rows, columns } = self.picture.window.clone();
        let top = self.slice().map_or(0, |slice| slice * self.shape[1]);
        Window { rows: rows.start - top..rows.end.saturating_sub(top), columns }
    }

    /// For the rows, and for the columns.
    pub fn ticks(&self) -> [Vec<Tick>; 2] {
        let Window { rows, columns } = self.window_in_slice();
        [ticks(rows), ticks(columns)]
    }

    /// Where the picture shows a `part` of its tensor: the shares of its height, and of its width. `None` if it does not.
    pub fn place_of(&self, part: &Window) -> Option<[Range<f64>; 2]> {
        let along = |shown: &Range<u64>, part: &Range<u64>| {
            let (start, end) = (part.start.max(shown.start), part.end.min(shown.end));
            let share = |index: u64| (index - shown.start) as f64 / (shown.end - shown.start) as f64;
            (start < end).then(|| share(start)..share(end))
        };
        let shown = &self.picture.window;
        Some([along(&shown.rows, &part.rows)?, along(&shown.columns, &part.columns)?])
    }

    /// `1,024 of 4,096 values (25.0%)`, if the picture and the statistics leave some out.
    pub fn part(&self) -> Option<String> {
        let [rows, columns] = matrix(&self.shape);
        let window = &self.picture.window;
        let (shown, all) = (window.height().saturating_mul(window.width()), rows.saturating_mul(columns));
        let share = human::percent(shown as f64 / all as f64);
        (shown < all).then(|| format!("{} of {} ({share})", human::number(shown), human::count(all, "value")))
    }

    /// Every value of the window, row by row, if the picture has a pixel for each.
    pub fn exact_values(&self) -> Option<&[f32]> {
        let picture = &self.picture;
        let is_exact = picture.step == [1, 1]
            && picture.width as u64 == picture.window.width()
            && picture.height() as u64 == picture.window.height();
        Some(&picture.values[..]).filter(|values| is_exact && !values.is_empty())
    }

    /// The shape of an npy file of the window: the tensor's own if it is all of it.
    pub fn window_shape(&self) -> Vec<u64> {
        let window = &self.picture.window;
        if self.part().is_some() { vec![window.height(), window.width()] } else { self.shape.clone() }
    }
}

/// At multiples of a power of two, since heads and blocks have such sizes.
fn ticks(range: Range<u64>) -> Vec<Tick> {
    let length = range.end.saturating_sub(range.start);
    let spacing = length.div_ceil(MOST_TICKS).next_power_of_two();
    let indices =
        std::iter::successors(range.start.checked_next_multiple_of(spacing), |index| index.checked_add(spacing));
    let tick = |index: u64| Tick { index, place: ((index - range.start) as f64 + 0.5) / length as f64 };
    indices.take_while(|index| range.contains(index)).map(tick).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_mark_the_middle_of_their_row() {
        let indices = |range| Vec::from_iter(ticks(range).iter().map(|tick| tick.index));
        assert_eq!(indices(0..14_336), [0, 2048, 4096, 6144, 8192, 10_240, 12_288]);
        assert_eq!(indices(27..43), [28, 30, 32, 34, 36, 38, 40, 42]);
        assert_eq!(indices(5..5), [0; 0]);
        assert_eq!(ticks(4..6), [Tick { index: 4, place: 0.25 }, Tick { index: 5, place: 0.75 }]);
    }
}
