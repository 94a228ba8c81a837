// Decodes a matrix as `Tile::cell` does. It either keeps the values, as it must for a tile's scales, or reduces them.
//
// Each invocation takes eight neighbouring columns down some rows. WGSL promises nothing about subnormals,
// infinities or NaN, so values stay as their bits wherever they can, and arithmetic sees only moderate scales.
// A tile with any others is marked as irregular, and left to the CPU.

const STATS = 0u;
const PLOT = 1u;
const VALUES = 2u;
override OUTPUT: u32;

// Eight codes of at most four bits lie in one word, and share their scale. That is so in most formats.
override IS_DENSE: bool;

const TABLE = 0u;
const BF16 = 1u;
const F16 = 2u;

const SIGN = 0x80000000u;
const INFINITY = 0x7f800000u;
const NONE = 0xffffffffu;

// As bits: two to the powers of -36 and 36. No product or sum of such numbers is subnormal or infinite.
const SMALLEST_MODERATE = 91u << 23u;
const LARGEST_MODERATE = 163u << 23u;

const WORKGROUP = 256u;

// The layout of `counters`: the counts of codes, the histogram, and the peak of each pixel.
const FINE_BITS = 18u;
const FINE_START = 256u;
const PEAKS_START = FINE_START + (1u << FINE_BITS);
const BINS_OF_SIGN = 1u << (FINE_BITS - 1u);

// A workgroup counts these many bins of each sign by itself, which are seven powers of two.
const NEAR_BINS = 7u * 512u;

// The layout of a tile's results. A summary follows for each workgroup.
const IS_IRREGULAR = 0u;
const ZERO_SCALES = 1u;
const SUMMARIES = 2u;
const SUMMARY_WORDS = 7u;

// The fields of `Job` in upload.rs. Places count in words.
struct Job {
    height: u32,
    width: u32,
    // The rows that one invocation takes.
    rows_each: u32,
    levels: u32,
    // Four if the high nibble of a byte comes first.
    flip: u32,
    group_divisor: u32,
    // In `input`. A row has an address, a group, a place, and the end of the rows with that place. A column
    // has two addresses, their widths, a group and a place. The two places add up to a pixel or a value's.
    codes: u32,
    table: u32,
    rows: u32,
    columns: u32,
    // In `operands`, or NONE.
    scales: u32,
    zeros: u32,
    biases: u32,
    values: u32,
    // Whether the values are a tile's operands, and the row and column from which their zeros are counted.
    is_operand: u32,
    first_counted_row: u32,
    first_counted_column: u32,
    // In `results`.
    tile: u32,
    // Always zero, which the compiler cannot know.
    opaque_zero: u32,
}

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage, read> input: array<u32>;
@group(0) @binding(2) var<storage, read_write> operands: array<u32>;
@group(0) @binding(3) var<storage, read_write> counters: array<atomic<u32>>;
@group(0) @binding(4) var<storage, read_write> results: array<atomic<u32>>;

// Four neighbouring columns. Those past the last repeat it, and are not `real`.
struct Columns {
    at: vec4u,
    high_at: vec4u,
    widths: vec4u,
    group: vec4u,
    place: vec4u,
    real: vec4<bool>,
}

// Four cells of one row.
struct Cells {
    codes: vec4u,
    levels: vec4u,
    values: vec4u,
}

fn gather_input(at: vec4u) -> vec4u {
    return vec4(input[at.x], input[at.y], input[at.z], input[at.w]);
}

fn columns_from(first: u32) -> Columns {
    let numbers = first + vec4(0u, 1u, 2u, 3u);
    let entry = job.columns + 5u * min(numbers, vec4(job.width - 1u));
    let real = (numbers < vec4(job.width)) | vec4(IS_DENSE);
    return Columns(
        gather_input(entry), gather_input(entry + 1u), gather_input(entry + 2u),
        gather_input(entry + 3u), gather_input(entry + 4u), real,
    );
}

fn bits(address: vec4u, count: vec4u) -> vec4u {
    let at = address ^ vec4(job.flip);
    let shift = at % 32u;
    var words = gather_input(job.codes + at / 32u) >> shift;
    if any(shift + count > vec4(32u)) {
        words |= gather_input(job.codes + at / 32u + 1u) << vec4(1u) << (31u - shift);
    }
    return words & select((vec4(1u) << count) - 1u, vec4(NONE), count == vec4(32u));
}

fn widen_half(codes: vec4u) -> vec4u {
    let size = codes & vec4(0x7fffu);
    let normal = (size << vec4(13u)) + (112u << 23u);
    let subnormal = bitcast<vec4u>(vec4f(size) * 0x1p-24f);
    let finite = select(normal, subnormal, size < vec4(0x400u));
    return ((codes ^ size) << vec4(16u)) | select(finite, normal | vec4(INFINITY), size >= vec4(0x7c00u));
}

fn levels_of(codes: vec4u) -> vec4u {
    if IS_DENSE || job.levels == TABLE {
        return gather_input(job.table + codes);
    }
    return select(select(codes, codes << vec4(16u), job.levels == BF16), widen_half(codes), job.levels == F16);
}

fn gather_operands(first: u32, groups: vec4u) -> vec4f {
    let at = first + groups;
    if IS_DENSE {
        return vec4(bitcast<f32>(operands[at.x]));
    }
    return bitcast<vec4f>(vec4(operands[at.x], operands[at.y], operands[at.z], operands[at.w]));
}

// The zeros, scales and biases of four cells.
fn operands_of(row: u32, columns: Columns) -> mat3x4f {
    var groups = input[job.rows + 4u * row + 1u] + columns.group;
    if !IS_DENSE && job.group_divisor > 1u {
        groups /= job.group_divisor;
    }
    var found = mat3x4f();
    if job.zeros != NONE { found[0] = gather_operands(job.zeros, groups); }
    if job.scales != NONE { found[1] = gather_operands(job.scales, groups); }
    if job.biases != NONE { found[2] = gather_operands(job.biases, groups); }
    return found;
}

fn decode(codes: vec4u, found: mat3x4f) -> Cells {
    let levels = levels_of(codes);
    // A product that is fused with the sum after it would be rounded once, where the CPU rounds twice.
    let scaled = bitcast<vec4u>((bitcast<vec4f>(levels) - found[0]) * found[1]) ^ vec4(job.opaque_zero);
    let values = select(scaled, bitcast<vec4u>(bitcast<vec4f>(scaled) + found[2]), job.biases != NONE);
    let stays = vec4(job.scales == NONE) | ((levels & vec4(~SIGN)) > vec4(INFINITY));
    return Cells(codes, levels, select(values, levels, stays));
}

fn codes_of(row_address: u32, columns: Columns) -> vec4u {
    let low_widths = columns.widths & vec4(0xffu);
    var codes = bits(row_address + columns.at, low_widths);
    if any(columns.widths > vec4(0xffu)) {
        codes |= bits(row_address + columns.high_at, columns.widths >> vec4(8u)) << low_widths;
    }
    return codes;
}

fn cells_of(row: u32, left: Columns, right: Columns) -> array<Cells, 2> {
    let address = input[job.rows + 4u * row];
    if IS_DENSE {
        let word = vec4(input[job.codes + (address + left.at.x) / 32u]);
        let mask = vec4((1u << left.widths.x) - 1u);
        let found = operands_of(row, left);
        return array(
            decode((word >> (((address + left.at) ^ vec4(job.flip)) % 32u)) & mask, found),
            decode((word >> (((address + right.at) ^ vec4(job.flip)) % 32u)) & mask, found),
        );
    }
    return array(
        decode(codes_of(address, left), operands_of(row, left)),
        decode(codes_of(address, right), operands_of(row, right)),
    );
}

fn are_moderate(values: vec4u) -> bool {
    let sizes = values & vec4(~SIGN);
    return all((sizes == vec4(0u)) | ((sizes >= vec4(SMALLEST_MODERATE)) & (sizes <= vec4(LARGEST_MODERATE))));
}

fn total(four: vec4u) -> u32 {
    return dot(four, vec4(1u));
}

fn greatest(four: vec4u) -> u32 {
    return max(max(four.x, four.y), max(four.z, four.w));
}

// Stores four values, and tells how many are zeros that count.
fn keep(cells: Cells, row: u32, first_column: u32, columns: Columns) -> u32 {
    let at = job.values + input[job.rows + 4u * row + 2u] + columns.place;
    operands[at.x] = cells.values.x;
    operands[at.y] = cells.values.y;
    operands[at.z] = cells.values.z;
    operands[at.w] = cells.values.w;
    if job.is_operand != 0u && !(are_moderate(cells.levels) && are_moderate(cells.values)) {
        atomicStore(&results[job.tile + IS_IRREGULAR], 1u);
    }
    let is_counted = vec4(row >= job.first_counted_row) & (first_column + vec4(0u, 1u, 2u, 3u) >= vec4(job.first_counted_column));
    return total(vec4u(is_counted & columns.real & ((cells.values << vec4(1u)) == vec4(0u))));
}

// What one invocation has seen. Extremes are keys that sort as the values do.
var<private> least: vec4u = vec4(NONE);
var<private> most: vec4u;
var<private> sum: vec4f;
var<private> squares: vec4f;
var<private> zeros: vec4u;
var<private> minus_zeros: vec4u;
// The counts of sixteen codes, of 16 bits each.
var<private> low_code_counts: vec4u;
var<private> high_code_counts: vec4u;

// What a workgroup has seen: the extremes, the zeros, and two words of the bands that hold a value.
var<workgroup> seen: array<atomic<u32>, 5>;
var<workgroup> sums: array<vec2f, WORKGROUP>;
var<workgroup> code_counts: array<atomic<u32>, 256>;
var<workgroup> near_counts: array<atomic<u32>, 2u * NEAR_BINS>;
var<workgroup> largest_bin: atomic<u32>;

fn add_to_sums(values: vec4u, real: vec4<bool>) {
    let keys = values ^ (bitcast<vec4u>(bitcast<vec4i>(values) >> vec4(31u)) | vec4(SIGN));
    least = min(least, keys);
    most = max(most, keys);
    let counted = bitcast<vec4f>(select(vec4(0u), values, real));
    sum += counted;
    squares += counted * counted;
    zeros += vec4u(real & ((values << vec4(1u)) == vec4(0u)));
    minus_zeros += vec4u(real & (values == vec4(SIGN)));
}

fn count_in_bin(value: u32, is_real: bool, first_near_bin: u32) {
    let bin = value >> (32u - FINE_BITS);
    let near = bin % BINS_OF_SIGN - first_near_bin;
    // Zeros are too common to be counted one by one.
    if is_real && (value << 1u) != 0u {
        if near < NEAR_BINS {
            atomicAdd(&near_counts[near + (value >> 31u) * NEAR_BINS], 1u);
        } else {
            atomicAdd(&counters[FINE_START + bin], 1u);
        }
    }
}

fn add_to_histograms(cells: Cells, real: vec4<bool>, first_near_bin: u32) {
    count_in_bin(cells.values.x, real.x, first_near_bin);
    count_in_bin(cells.values.y, real.y, first_near_bin);
    count_in_bin(cells.values.z, real.z, first_near_bin);
    count_in_bin(cells.values.w, real.w, first_near_bin);
    if IS_DENSE {
        // First a nibble for each code, in two words.
        let ones = vec4(1u) << (cells.codes % 8u * 4u);
        let high = total(select(vec4(0u), ones, cells.codes >= vec4(8u)));
        low_code_counts += (vec4(total(ones) - high) >> vec4(0u, 4u, 8u, 12u)) & vec4(0x000f000fu);
        high_code_counts += (vec4(high) >> vec4(0u, 4u, 8u, 12u)) & vec4(0x000f000fu);
    } else if job.levels == TABLE {
        atomicAdd(&code_counts[cells.codes.x], u32(real.x));
        atomicAdd(&code_counts[cells.codes.y], u32(real.y));
        atomicAdd(&code_counts[cells.codes.z], u32(real.z));
        atomicAdd(&code_counts[cells.codes.w], u32(real.w));
    }
}

// The sign moves to the end, so that the value furthest from zero is the greatest.
fn as_peaks(values: vec4u) -> vec4u {
    return (values << vec4(1u)) | (values >> vec4(31u));
}

fn raise_peaks(pixels: vec4u, peaks: vec4u) {
    atomicMax(&counters[PEAKS_START + pixels.x], peaks.x);
    atomicMax(&counters[PEAKS_START + pixels.y], peaks.y);
    atomicMax(&counters[PEAKS_START + pixels.z], peaks.z);
    atomicMax(&counters[PEAKS_START + pixels.w], peaks.w);
}

// Goes down the rows in runs that have one place, which is a row of pixels or a band.
fn reduce_rows(first_row: u32, end_row: u32, left: Columns, right: Columns, first_near_bin: u32) {
    var row = first_row;
    while row < end_row {
        let place = input[job.rows + 4u * row + 2u];
        let end_of_run = min(input[job.rows + 4u * row + 3u], end_row);
        var left_peaks = vec4(0u);
        var right_peaks = vec4(0u);
        for (; row < end_of_run; row++) {
            let cells = cells_of(row, left, right);
            add_to_sums(cells[0].values, left.real);
            add_to_sums(cells[1].values, right.real);
            left_peaks = max(left_peaks, as_peaks(cells[0].values));
            right_peaks = max(right_peaks, as_peaks(cells[1].values));
            if OUTPUT == PLOT {
                add_to_histograms(cells[0], left.real, first_near_bin);
                add_to_histograms(cells[1], right.real, first_near_bin);
            }
        }
        if OUTPUT == PLOT {
            raise_peaks(place + left.place, left_peaks);
            raise_peaks(place + right.place, right_peaks);
        } else if greatest(max(left_peaks, right_peaks)) > 1u {
            atomicOr(&seen[3u + place / 32u], 1u << (place % 32u));
        }
    }
}

// Most values lie a little below the largest in the first rows, so those are the bins that a workgroup keeps.
fn choose_near_bins(lane: u32, first_cells: array<Cells, 2>) -> u32 {
    for (var n = lane; n < 2u * NEAR_BINS; n += WORKGROUP) {
        atomicStore(&near_counts[n], 0u);
    }
    atomicStore(&code_counts[lane], 0u);
    let largest = greatest(max(first_cells[0].values & vec4(~SIGN), first_cells[1].values & vec4(~SIGN)));
    atomicMax(&largest_bin, largest >> (32u - FINE_BITS));
    workgroupBarrier();
    return max(min(atomicLoad(&largest_bin) + 1u, BINS_OF_SIGN), NEAR_BINS) - NEAR_BINS;
}

fn hand_in_histograms(lane: u32, first_near_bin: u32) {
    if IS_DENSE {
        for (var n = 0u; n < 4u; n++) {
            atomicAdd(&code_counts[n], low_code_counts[n] & 0xffffu);
            atomicAdd(&code_counts[n + 4u], low_code_counts[n] >> 16u);
            atomicAdd(&code_counts[n + 8u], high_code_counts[n] & 0xffffu);
            atomicAdd(&code_counts[n + 12u], high_code_counts[n] >> 16u);
        }
    }
    // Nothing has used these two since the last barrier.
    atomicAdd(&seen[3], total(zeros) - total(minus_zeros));
    atomicAdd(&seen[4], total(minus_zeros));
    workgroupBarrier();
    for (var n = lane; n < 2u * NEAR_BINS; n += WORKGROUP) {
        let count = atomicLoad(&near_counts[n]);
        if count > 0u {
            atomicAdd(&counters[FINE_START + first_near_bin + select(n, n - NEAR_BINS + BINS_OF_SIGN, n >= NEAR_BINS)], count);
        }
    }
    atomicAdd(&counters[lane], atomicLoad(&code_counts[lane]));
    if lane < 2u {
        atomicAdd(&counters[FINE_START + lane * BINS_OF_SIGN], atomicLoad(&seen[3u + lane]));
    }
}

fn hand_in_summary(lane: u32, workgroup: u32) {
    atomicMax(&seen[0], greatest(~least));
    atomicMax(&seen[1], greatest(most));
    atomicAdd(&seen[2], total(zeros));
    sums[lane] = vec2(dot(sum, vec4(1.0)), dot(squares, vec4(1.0)));
    for (var half = WORKGROUP / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if lane < half {
            sums[lane] += sums[lane + half];
        }
    }
    workgroupBarrier();
    let summary = job.tile + SUMMARIES + workgroup * SUMMARY_WORDS;
    if lane < 5u {
        atomicStore(&results[summary + lane], atomicLoad(&seen[lane]));
    } else if lane < SUMMARY_WORDS {
        atomicStore(&results[summary + lane], bitcast<u32>(select(sums[0].x, sums[0].y, lane == 6u)));
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(global_invocation_id) invocation: vec3u,
    @builtin(local_invocation_index) lane: u32,
    @builtin(workgroup_id) workgroup: vec3u,
) {
    let across = (job.width + 7u) / 8u;
    let first_column = invocation.x % across * 8u;
    let first_row = min(invocation.x / across * job.rows_each, job.height);
    let left = columns_from(first_column);
    let right = columns_from(first_column + 4u);
    // The earlier steps of an irregular tile have said so, and the CPU will do all of it.
    let is_irregular = atomicLoad(&results[job.tile + IS_IRREGULAR]) != 0u;
    let end_row = select(min(first_row + job.rows_each, job.height), 0u, is_irregular);

    if OUTPUT == VALUES {
        var zero_count = 0u;
        for (var row = first_row; row < end_row; row++) {
            let cells = cells_of(row, left, right);
            zero_count += keep(cells[0], row, first_column, left) + keep(cells[1], row, first_column + 4u, right);
        }
        if zero_count > 0u {
            atomicAdd(&results[job.tile + ZERO_SCALES], zero_count);
        }
        return;
    }

    if lane < 5u {
        atomicStore(&seen[lane], 0u);
        atomicStore(&largest_bin, 0u);
    }
    workgroupBarrier();
    var first_near_bin = 0u;
    if OUTPUT == PLOT {
        first_near_bin = choose_near_bins(lane, cells_of(min(first_row, job.height - 1u), left, right));
    }
    reduce_rows(first_row, end_row, left, right, first_near_bin);
    if OUTPUT == PLOT {
        hand_in_histograms(lane, first_near_bin);
    }
    hand_in_summary(lane, workgroup.x);
}
