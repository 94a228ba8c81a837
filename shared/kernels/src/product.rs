//! The product of two matrices, through the `matrixmultiply` crate.

/// Some rows, each of `width` values, that start `pitch` apart in `values`.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub values: &'a [f32],
    pub height: usize,
    pub width: usize,
    pub pitch: usize,
}

impl Matrix<'_> {
    fn is_in_bounds(&self) -> bool {
        let Some(last_row) = self.height.checked_sub(1) else { return true };
        let end = last_row.checked_mul(self.pitch).and_then(|start| start.checked_add(self.width));
        end.is_some_and(|end| end <= self.values.len()) && isize::try_from(self.pitch).is_ok()
    }
}

/// Puts `left · right` in `product`, row by row. Machines may differ in how they round its sums.
#[allow(unsafe_code)]
pub fn multiply(left: Matrix, right: Matrix, product: &mut Vec<f32>) {
    assert!(left.width == right.height && left.is_in_bounds() && right.is_in_bounds());
    product.resize(left.height.strict_mul(right.width), 0.0);
    let [left_pitch, right_pitch, pitch] = [left.pitch, right.pitch, right.width].map(|pitch| pitch as isize);
    let (a, b, c) = (left.values.as_ptr(), right.values.as_ptr(), product.as_mut_ptr());
    // SAFETY: All three matrices lie within their slices, as was just checked, and the rows of the product are apart.
    unsafe {
        matrixmultiply::sgemm(
            left.height,
            left.width,
            right.width,
            1.0,
            a,
            left_pitch,
            1,
            b,
            right_pitch,
            1,
            0.0,
            c,
            pitch,
            1,
        );
    }
}
