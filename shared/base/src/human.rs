//! Numbers and untrusted text, as people should see them.

use std::borrow::Cow;
use std::cmp::Ordering;

/// `1234567` as `1,234,567`.
pub fn number(value: impl Into<u128>) -> String {
    let digits = value.into().to_string();
    let mut grouped = String::new();
    for (position, digit) in digits.chars().enumerate() {
        if position > 0 && (digits.len() - position).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `1 shard`, `48 shards`.
pub fn count(value: impl TryInto<u64>, noun: &str) -> String {
    match value.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        many => format!("{} {noun}s", number(many)),
    }
}

/// A rounded size in decimal units: `340 kB`, `3.8 GB`.
pub fn bytes(value: u64) -> String {
    if value < 1000 {
        return format!("{value} B");
    }
    let mut scaled = value as f64 / 1000.0;
    let mut unit = "kB";
    for larger in ["MB", "GB", "TB", "PB", "EB"] {
        if scaled < 999.5 {
            break;
        }
        scaled /= 1000.0;
        unit = larger;
    }
    let decimals = usize::from(scaled < 99.95);
    format!("{scaled:.decimals$} {unit}")
}

/// `0.4 s`, `3 min 20 s`, `2 h 05 min`.
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..10 => format!("{seconds:.1} s"),
        whole @ 10..60 => format!("{whole} s"),
        whole @ 60..3600 => format!("{} min {:02} s", whole / 60, whole % 60),
        whole => format!("{} h {:02} min", whole / 3600, whole % 3600 / 60),
    }
}

/// `2026-12-05T09:30:12Z` as `5 Dec 2026, 09:30 UTC`. Text of any other form stays as it is.
pub fn moment(stamp: &str) -> String {
    const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    let spelled = || {
        let parts: Vec<&str> = stamp.strip_suffix('Z')?.split(['-', 'T', ':']).collect();
        let [year, month, day, hour, minute, _] = parts[..] else { return None };
        let month = MONTHS.get(month.parse::<usize>().ok()?.checked_sub(1)?)?;
        Some(format!("{} {month} {year}, {hour}:{minute} UTC", day.trim_start_matches('0')))
    };
    spelled().unwrap_or_else(|| stamp.to_owned())
}

/// Four significant digits: `0.01953`, `448`, `1.200e-7`.
pub fn real(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size if !size.is_finite() || size < 1e6 && value.fract() == 0.0 => value.to_string(),
        size @ 1e-3..1e6 => format!("{value:.*}", (3 - size.log10().floor() as i32).max(0) as usize),
        _ => format!("{value:.3e}"),
    }
}

/// `[4096, 7168]`.
pub fn shape(dimensions: &[u64]) -> String {
    format!("{dimensions:?}")
}

/// How many bytes the two start with alike.
pub fn shared_start(a: &str, b: &str) -> usize {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    // Tensor names share long starts, which are skipped eight bytes at a time.
    let mut shared = 0;
    while let (Some(x), Some(y)) = (a[shared..].first_chunk(), b[shared..].first_chunk()) {
        let same = ((u64::from_le_bytes(*x) ^ u64::from_le_bytes(*y)).trailing_zeros() / 8) as usize;
        shared += same;
        if same < 8 {
            break;
        }
    }
    while a.get(shared).is_some_and(|byte| b.get(shared) == Some(byte)) {
        shared += 1;
    }
    shared
}

/// Orders numbers inside names by value, so that layer 2 comes before layer 10.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    let (shared, a, b) = (shared_start(a, b), a.as_bytes(), b.as_bytes());
    let digits = |rest: &[u8]| rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (rest_a, rest_b) = (&a[shared..], &b[shared..]);
    let (digits_a, digits_b) = (digits(rest_a), digits(rest_b));
    let in_number = shared > 0 && a[shared - 1].is_ascii_digit() || digits_a > 0 && digits_b > 0;
    let by_length = if in_number { digits_a.cmp(&digits_b) } else { Ordering::Equal };
    by_length.then(rest_a.first().cmp(&rest_b.first()))
}

/// `12.5%`, never rounded to none or all.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        tiny if tiny > 0.0 && tiny < 0.05 => "<0.1%".to_owned(),
        most if (99.95..100.0).contains(&most) => ">99.9%".to_owned(),
        percent => format!("{percent:.1}%"),
    }
}

/// A word that a shell reads back as `text`. No word can hold a zero byte, so that is spelled out.
pub fn quoted(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).unwrap_or_else(|_| quoted(&text.replace('\0', r"\0")).into_owned().into())
}

/// The first few names and how many more there are: `a, b, c and 45 more`.
pub fn short_list<S: AsRef<str>>(names: &[S]) -> String {
    const SHOWN: usize = 3;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| clip(name.as_ref(), 200)).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), number(more as u64)),
    }
}

/// At most `most` characters of `text`, with an ellipsis if it was cut.
pub fn clip(text: &str, most: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Spells out the characters that could steer a terminal or reorder the text around them.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        if steers(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// `Q4_K` if there is one kind, and else `Q4_K ×16, Q6_K ×16`.
pub fn tally<'a>(counts: impl ExactSizeIterator<Item = (&'a str, u64)>) -> String {
    let is_mixed = counts.len() > 1;
    let spell = |(kind, count): (&str, u64)| match is_mixed {
        true => format!("{kind} ×{}", number(count)),
        false => kind.to_owned(),
    };
    counts.map(spell).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_into_the_next_unit() {
        let shown = [999, 340_100, 999_600, 3_767_481_688, u64::MAX].map(bytes);
        assert_eq!(shown, ["999 B", "340 kB", "1.0 MB", "3.8 GB", "18.4 EB"]);
    }

    #[test]
    fn numbers_in_names_order_by_value() {
        let names =
            ["layers", "layers.2.w", "layers.2.w1", "layers.10.a", "layers.10.b.9", "layers.10.b.11", "layers.x"];
        for (n, a) in names.iter().enumerate() {
            names.iter().enumerate().for_each(|(m, b)| assert_eq!(natural_order(a, b), n.cmp(&m), "{a} {b}"));
        }
    }

    #[test]
    fn quoted_words_read_back_unchanged() {
        for word in ["", "a/b-1.json", "hf://org/repo@main", "it's $HOME; `x` \"y\"\n*"] {
            assert_eq!(shlex::split(&quoted(word)), Some(vec![word.to_owned()]));
        }
        assert_eq!(quoted("hf://org/repo@main"), "hf://org/repo@main");
        assert!(!quoted("a\0b").contains('\0'));
    }

    #[test]
    fn a_time_stamp_is_spelled_out_if_it_is_one() {
        let stamps = ["2026-12-05T09:30:12Z", "2026-13-05T09:30:12Z", "2026-12-05T09:30:12+02:00"];
        assert_eq!(stamps.map(moment), ["5 Dec 2026, 09:30 UTC", stamps[1], stamps[2]]);
    }

    #[test]
    fn numbers_are_grouped() {
        assert_eq!([0u64, 999, 1000, 893_179_248].map(number), ["0", "999", "1,000", "893,179,248"]);
    }

    #[test]
    fn escapes_and_direction_overrides_are_spelled_out() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), "é\\u{1b}[2J\\n\\u{202e}");
    }
}
