// IEEE single precision on integer bits. WGSL promises nothing about subnormals, NaN or
// infinities, so the hardware sees only operands whose result is certain to be a normal number.

const SIGN = 0x80000000u;
const INFINITY = 0x7f800000u;
const NAN = 0x7fc00000u;

fn exponent_of(x: u32) -> u32 {
    return (x >> 23u) & 0xffu;
}

fn significand_of(x: u32) -> u32 {
    return (x & 0x7fffffu) | select(0x800000u, 0u, exponent_of(x) == 0u);
}

fn is_nan(x: u32) -> bool {
    return (x & ~SIGN) > INFINITY;
}

fn is_zero(x: u32) -> bool {
    return (x & ~SIGN) == 0u;
}

fn power_of_two(exponent: i32) -> u32 {
    return u32(127 + exponent) << 23u;
}

fn widen_half(code: u32) -> u32 {
    let sign = (code & 0x8000u) << 16u;
    let size = code & 0x7fffu;
    if size >= 0x7c00u {
        return sign | INFINITY | ((size & 0x3ffu) << 13u);
    }
    if size >= 0x400u {
        return sign | ((size << 13u) + (112u << 23u));
    }
    return sign | select(bitcast<u32>(f32(size)) - (24u << 23u), 0u, size == 0u);
}

// Both are finite and not zero.
fn multiply_sizes(a: u32, b: u32) -> u32 {
    let shifts = countLeadingZeros(vec2(significand_of(a), significand_of(b))) - 8u;
    let x = significand_of(a) << shifts.x;
    let y = significand_of(b) << shifts.y;
    // The 48-bit product from 12-bit halves: its top 28 bits, and one bit for whether any follow.
    let middle = (x >> 12u) * (y & 0xfffu) + (x & 0xfffu) * (y >> 12u);
    let low = (x & 0xfffu) * (y & 0xfffu) + ((middle & 0xfffu) << 12u);
    let high = (x >> 12u) * (y >> 12u) + (middle >> 12u) + (low >> 24u);
    let product = (high << 4u) | ((low >> 20u) & 0xfu) | u32((low & 0xfffffu) != 0u);
    let carry = product >> 27u;
    let exponent = i32(max(exponent_of(a), 1u) + max(exponent_of(b), 1u) + carry) - i32(shifts.x + shifts.y) - 127;
    if exponent >= 255 {
        return INFINITY;
    }
    let dropped = min(3u + carry + u32(max(1 - exponent, 0)), 30u);
    let rounded = (product + (1u << (dropped - 1u)) - 1u + ((product >> dropped) & 1u)) >> dropped;
    return (u32(max(exponent - 1, 0)) << 23u) + rounded;
}

fn multiply(a: u32, b: u32) -> u32 {
    let exponents = vec2(exponent_of(a), exponent_of(b));
    if all(exponents > vec2(66u)) && all(exponents < vec2(188u)) {
        return bitcast<u32>(bitcast<f32>(a) * bitcast<f32>(b));
    }
    let sign = (a ^ b) & SIGN;
    let has_zero = is_zero(a) || is_zero(b);
    if any(exponents == vec2(255u)) {
        return select(sign | INFINITY, NAN, has_zero || is_nan(a) || is_nan(b));
    }
    if has_zero {
        return sign;
    }
    return sign | multiply_sizes(a, b);
}

fn add(a: u32, b: u32) -> u32 {
    let is_ordered = (a & ~SIGN) >= (b & ~SIGN);
    let large = select(b, a, is_ordered);
    let small = select(a, b, is_ordered);
    let exponent = exponent_of(large);
    if exponent == 255u {
        return select(large, NAN, small == (large ^ SIGN));
    }
    if is_zero(small) || exponent > exponent_of(small) + 26u {
        return large;
    }
    if exponent > 60u && exponent < 250u {
        return bitcast<u32>(bitcast<f32>(a) + bitcast<f32>(b));
    }
    // Moved to the middle of the range and back, neither of which rounds.
    let shift = select(-64, 64, exponent <= 60u);
    let sum = bitcast<f32>(multiply(a, power_of_two(shift))) + bitcast<f32>(multiply(b, power_of_two(shift)));
    return multiply(bitcast<u32>(sum), power_of_two(-shift));
}
