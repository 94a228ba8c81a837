//! A preview in words and numbers.

use super::{Picture, Point, Preview};
use crate::human;
use crate::quant::{self, Window};
use crate::table::Cell;
use crate::verdict::{Code, Finding};

impl Preview {
    /// What is shown, in a line.
    pub fn caption(&self) -> String {
        let Window { rows, columns } = self.window_in_slice();
        let slice = self.slice().map(|slice| format!("slice {slice}, ")).unwrap_or_default();
        let mut shown = format!("{slice}rows {}:{}, columns {}:{}", rows.start, rows.end, columns.start, columns.end);
        if self.picture.step != [1, 1] {
            let [height, width] = self.picture.step;
            shown += &format!(", each pixel the largest of {height} × {width}");
        }
        let part = self.part().map(|part| format!("; only {part}")).unwrap_or_default();
        format!("{} {}; {shown}{part}; decoded on {}", self.format, human::shape(&self.shape), self.device)
    }

    /// The value at `point` of the picture, with its code and scale where single values show.
    pub fn value_at(&self, point: Point) -> String {
        self.picture.describe(point, |n, position, value| {
            let cells = self.cells.as_ref();
            let code = cells.and_then(|cells| cells.codes.get(n)).map(|code| format!("code {code} ({code:#x}), "));
            let scale = cells.and_then(|cells| cells.scales.get(n)).map(|scale| format!("scale {scale:?}, "));
            let index = human::shape(&quant::index_of(&self.shape, position));
            let value = match self.value_cell(n) {
                Cell::Real(real) if self.format == "F64" => format!("{real:?}"),
                whole @ (Cell::Integer(_) | Cell::Number(_)) => whole.text().into_owned(),
                _ => format!("{value:?}"),
            };
            format!("{index}: {}{}value {value}", code.unwrap_or_default(), scale.unwrap_or_default())
        })
    }

    /// The scale at `point` of the scale map.
    pub fn scale_at(&self, point: Point) -> Option<String> {
        let single = |_, position: [u64; 2], scale| format!("{}: scale {scale:?}", human::shape(&position));
        Some(self.scale_map.as_ref()?.describe(point, single))
    }

    /// Only `scan` knows where such values belong, so here they are a warning.
    pub fn findings(&self) -> Vec<Finding> {
        let message = |position| {
            let (count, first) = (
                human::count(self.stats.nan + self.stats.inf, "value"),
                human::shape(&quant::index_of(&self.shape, position)),
            );
            Finding::warning(Code::NonFinite, format!("NaN or infinite in {count}, the first at {first}"))
                .about_tensor(&self.tensor)
        };
        self.stats.first_bad.map(message).into_iter().collect()
    }

    /// All but its pictures, for a program.
    pub fn summary(&self) -> serde_json::Value {
        let Self {
            tensor,
            format,
            shape,
            device,
            cost,
            stats,
            picture,
            histogram,
            codes,
            saturated,
            bits_per_weight,
            ..
        } = self;
        let [min, max, mean, std] = stats.summary().map_or([None; 4], |summary| summary.map(Some));
        serde_json::json!({
            "tensor": tensor, "format": format, "shape": shape, "bits_per_weight": bits_per_weight,
            "device": device, "window": picture.window, "is_partial": self.part().is_some(), "cost": cost,
            "min": min, "max": max, "mean": mean, "std": std, "zeros": stats.zeros, "nan": stats.nan, "inf": stats.inf,
            "histogram": histogram, "codes": codes, "saturated": saturated,
        })
    }

    /// The count of each code that means a number, and the lowest and highest of those.
    pub fn code_chart(&self) -> (Vec<u64>, [f64; 2]) {
        let (levels, counts): (Vec<f32>, Vec<u64>) =
            self.codes.iter().filter_map(|code| Some((code.level?, code.count))).unzip();
        (counts, [levels.first(), levels.last()].map(|level| level.map_or(0.0, |&level| level.into())))
    }
}

impl Picture {
    /// The block at `point`. If that is one value, `single` is told its pixel, position and value.
    fn describe(&self, point: Point, single: impl FnOnce(usize, [u64; 2], f32) -> String) -> String {
        let pixel = |share: f64, count: usize| ((share * count as f64) as usize).min(count - 1);
        let (y, x) = (pixel(point.down, self.height()), pixel(point.across, self.width));
        let (n, Window { rows, columns }, [height, width]) = (y * self.width + x, &self.window, self.step);
        let (row, column) = (rows.start + y as u64 * height, columns.start + x as u64 * width);
        if self.step == [1, 1] {
            return single(n, [row, column], self.values[n]);
        }
        let (bottom, right) = (rows.end.min(row + height), columns.end.min(column + width));
        format!(
            "rows {row}:{bottom}, columns {column}:{right}: furthest from zero is {}",
            human::real(self.values[n].into())
        )
    }
}
