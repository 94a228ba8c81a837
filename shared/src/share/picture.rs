//! A preview's pictures, as they travel.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, de};

use crate::values::paint::Palette;
use crate::values::{Picture, Preview};

/// Refuses pictures whose pixels do not fill their window, since a link may be damaged.
pub(super) fn sound_previews<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Arc<Preview>>, D::Error> {
    let previews = Vec::<Arc<Preview>>::deserialize(deserializer)?;
    let are_sound = previews.iter().all(|preview| is_sound(&preview.picture) && preview.scale_map.iter().all(is_sound));
    if are_sound { Ok(previews) } else { Err(de::Error::custom("a picture does not fit its window")) }
}

fn is_sound(picture: &Picture) -> bool {
    let pixels = |range: &std::ops::Range<u64>, step: u64| {
        let length = range.end.checked_sub(range.start).filter(|&length| length > 0 && step > 0)?;
        // Reading a pixel's position adds one step to it.
        range.end.checked_add(step).map(|_| length.div_ceil(step))
    };
    let height = pixels(&picture.window.rows, picture.step[0]);
    let width = pixels(&picture.window.columns, picture.step[1]);
    let count = height.zip(width).and_then(|(height, width)| height.checked_mul(width));
    width == Some(picture.width as u64) && count == Some(picture.values.len() as u64)
}

/// The same with at most `most_pixels` in each picture.
pub(super) fn shrunk(preview: &Preview, most_pixels: usize) -> Preview {
    let mut preview = preview.clone();
    if preview.picture.values.len() > most_pixels {
        // Codes and scales go with single values, which will no longer show.
        preview.cells = None;
    }
    for picture in [&mut preview.picture].into_iter().chain(&mut preview.scale_map) {
        while picture.values.len() > most_pixels {
            *picture = halved(picture);
        }
    }
    preview
}

/// Half as many pixels along the longer side. Each keeps the value furthest from zero, as in the
/// original, so that no outlier or NaN is lost.
fn halved(picture: &Picture) -> Picture {
    let [down, across] = if picture.height() > picture.width { [2, 1] } else { [1, 2] };
    let width = picture.width.div_ceil(across);
    let mut values = vec![0.0f32; picture.height().div_ceil(down) * width];
    for (n, &value) in picture.values.iter().enumerate() {
        let (row, column) = (n / picture.width, n % picture.width);
        let peak = &mut values[row / down * width + column / across];
        if value.abs().total_cmp(&peak.abs()).is_gt() {
            *peak = value;
        }
    }
    let step = [picture.step[0].saturating_mul(down as u64), picture.step[1].saturating_mul(across as u64)];
    Picture { window: picture.window.clone(), step, width, values }
}

/// `picture` as a `data:` address. It is a BMP, since a PNG encoder would make the viewer larger.
pub(super) fn data_url(picture: &Picture, palette: Palette) -> String {
    const FILE_HEADER: u32 = 14;
    const IMAGE_HEADER: u32 = 40;
    const ONE_PLANE_OF_32_BITS: u32 = 1 | 32 << 16;
    let start = FILE_HEADER + IMAGE_HEADER;
    let size = start + 4 * picture.values.len() as u32;
    let (width, height) = (picture.width as u32, picture.height() as u32);
    let header = [size, 0, start, IMAGE_HEADER, width, height, ONE_PLANE_OF_32_BITS, 0, 0, 0, 0, 0, 0];

    let mut bytes = b"BM".to_vec();
    bytes.extend(header.into_iter().flat_map(u32::to_le_bytes));
    for &value in picture.values.chunks(picture.width.max(1)).rev().flatten() {
        let [red, green, blue] = palette.colour(value);
        bytes.extend([blue, green, red, u8::MAX]);
    }
    format!("data:image/bmp;base64,{}", STANDARD.encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quant::Window;

    #[test]
    fn a_smaller_picture_keeps_its_peaks_and_fits_its_window() {
        let values = vec![1.0, -3.0, 2.0, f32::NAN, 9.0, 0.5];
        let picture = Picture { window: Window { rows: 0..2, columns: 4..9 }, step: [1, 2], width: 3, values };
        let half = halved(&picture);
        assert_eq!((format!("{:?}", half.values).as_str(), half.step), ("[-3.0, 2.0, NaN, 0.5]", [1, 4]));
        assert!(is_sound(&picture) && is_sound(&half));
        assert!(!is_sound(&Picture { width: 0, ..half.clone() }) && !is_sound(&Picture { step: [0, 4], ..half }));
    }
}
