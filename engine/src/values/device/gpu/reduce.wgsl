// Decodes a tile as `Tile::cell` does, and reduces it. Values are `u32` bits throughout.

const TABLE = 0u;
const BF16 = 1u;
const F16 = 2u;

const PLOT = 1u;
const VALUES = 2u;

const FINE_BITS = 18u;
const FINE_START = 256u;
const PEAKS_START = FINE_START + (1u << FINE_BITS);

struct Tables {
    height: u32,
    width: u32,
    levels: u32,
    output: u32,
    // Four if the high nibble of a byte comes first.
    flip: u32,
    group_divisor: u32,
    scales: u32,
    zeros: u32,
    biases: u32,
    table: array<u32, 256>,
    // Address, group and pixel of each row; the two addresses, their widths, group and pixel of
    // each column; then the scales, zeros and biases.
    rest: array<u32>,
}

// The mean and squares are in units of two to `exponent`, which keeps them in range.
struct Summary {
    finite: u32,
    exponent: u32,
    mean: f32,
    squares: f32,
    // As keys that order like the values.
    min: u32,
    max: u32,
    zeros: u32,
    nan: u32,
    inf: u32,
    first_bad: u32,
}

@group(0) @binding(0) var<storage, read> codes: array<u32>;
@group(0) @binding(1) var<storage, read> tables: Tables;
// The counts of codes, the fine histogram, and the peak of each pixel.
@group(0) @binding(2) var<storage, read_write> counters: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read_write> summaries: array<Summary>;
@group(0) @binding(4) var<storage, read_write> values: array<u32>;

var<workgroup> code_counts: array<atomic<u32>, 256>;
var<workgroup> shares: array<Summary, 64>;

fn bits(address: u32, count: u32) -> u32 {
    let at = address ^ tables.flip;
    let shift = at % 32u;
    var word = codes[at / 32u] >> shift;
    if shift + count > 32u {
        word |= codes[at / 32u + 1u] << (32u - shift);
    }
    return extractBits(word, 0u, count);
}

fn level_of(code: u32) -> u32 {
    switch tables.levels {
        case TABLE: { return tables.table[code]; }
        case BF16: { return code << 16u; }
        case F16: { return widen_half(code); }
        default: { return code; }
    }
}

fn apply(level: u32, group: u32) -> u32 {
    let scale = tables.height * 3u + tables.width * 5u + group;
    var value = level;
    if tables.zeros > 0u {
        value = add(value, tables.rest[scale + tables.scales] ^ SIGN);
    }
    if tables.scales > 0u {
        value = multiply(value, tables.rest[scale]);
    }
    if tables.biases > 0u {
        value = add(value, tables.rest[scale + tables.scales + tables.zeros]);
    }
    return value;
}

fn summarise(value: u32, position: u32) -> Summary {
    if exponent_of(value) == 255u {
        return Summary(0u, 0u, 0.0, 0.0, ~0u, 0u, 0u, u32(is_nan(value)), u32(!is_nan(value)), position);
    }
    let is_negative = (value & SIGN) != 0u;
    let key = select(value | SIGN, ~value, is_negative);
    let size = f32(significand_of(value)) / 8388608.0;
    let mean = select(size, -size, is_negative);
    return Summary(1u, max(exponent_of(value), 1u), mean, 0.0, key, key, u32(is_zero(value)), 0u, 0u, ~0u);
}

// The factor from units of two to `own` to larger ones. What is tiny beside those counts as zero.
fn rescaling(own: u32, larger: u32) -> f32 {
    return select(bitcast<f32>(power_of_two(-i32(min(larger - own, 50u)))), 0.0, larger - own > 50u);
}

fn merge(a: Summary, b: Summary) -> Summary {
    let exponent = max(a.exponent, b.exponent);
    let factors = vec2(rescaling(a.exponent, exponent), rescaling(b.exponent, exponent));
    let means = vec2(a.mean, b.mean) * factors;
    let gap = means.y - means.x;
    let share = f32(b.finite) / f32(max(a.finite + b.finite, 1u));
    let squares = dot(vec2(a.squares, b.squares), factors * factors) + gap * gap * share * f32(a.finite);
    return Summary(
        a.finite + b.finite, exponent, select(means.x + gap * share, means.y, a.finite == 0u), squares,
        min(a.min, b.min), max(a.max, b.max),
        a.zeros + b.zeros, a.nan + b.nan, a.inf + b.inf, min(a.first_bad, b.first_bad),
    );
}

fn plot(code: u32, value: u32, pixel: u32) {
    if tables.levels == TABLE {
        atomicAdd(&code_counts[code], 1u);
    }
    atomicAdd(&counters[FINE_START + (value >> (32u - FINE_BITS))], 1u);
    let peak = (value << 1u) | (value >> 31u);
    if peak > atomicLoad(&counters[PEAKS_START + pixel]) {
        atomicMax(&counters[PEAKS_START + pixel], peak);
    }
}

@compute @workgroup_size(64)
fn main(
    @builtin(global_invocation_id) invocation: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) workgroups: vec3<u32>,
) {
    var summary = Summary(0u, 0u, 0.0, 0.0, ~0u, 0u, 0u, 0u, 0u, ~0u);
    for (var n = invocation.x; n < tables.height * tables.width; n += workgroups.x * 64u) {
        let row = n / tables.width * 3u;
        let column = tables.height * 3u + n % tables.width * 5u;
        let widths = tables.rest[column + 2u];
        var code = bits(tables.rest[row] + tables.rest[column], widths & 0xffu);
        if widths > 0xffu {
            code |= bits(tables.rest[row] + tables.rest[column + 1u], widths >> 8u) << (widths & 0xffu);
        }
        let group = (tables.rest[row + 1u] + tables.rest[column + 3u]) / tables.group_divisor;
        let value = apply(level_of(code), group);
        summary = merge(summary, summarise(value, n));
        if tables.output == PLOT {
            plot(code, value, tables.rest[row + 2u] + tables.rest[column + 4u]);
        } else if tables.output == VALUES {
            values[n] = value;
        }
    }
    shares[lane] = summary;
    workgroupBarrier();
    if tables.output == PLOT {
        for (var code = lane; code < 256u; code += 64u) {
            atomicAdd(&counters[code], atomicLoad(&code_counts[code]));
        }
    }
    if lane == 0u {
        for (var other = 1u; other < 64u; other++) {
            summary = merge(summary, shares[other]);
        }
        summaries[workgroup.x] = summary;
    }
}
