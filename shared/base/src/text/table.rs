//! CSV, TSV and Markdown tables, as a list with an object for each row.

use std::ops::Range;

use serde_json::{Map, Value};

use super::{TITLE_LINES, TextError};

const SEPARATORS: [char; 4] = ['\t', '|', ',', ';'];

/// MD5 in base64.
const SHORTEST_DIGEST: usize = 22;

type Row = Map<String, Value>;

/// The cells of one row, and the bytes of the document that they were read from.
struct Record {
    cells: Vec<String>,
    span: Range<usize>,
}

/// `None` unless the first line below any titles is a row of headings.
pub fn parse_table(text: &str) -> Option<Result<Value, TextError>> {
    let (start, separator) = find_headings(text)?;
    let mut records = records(text, start, separator).peekable();
    let headings = records.next()?.cells;
    if headings.len() < 2 || !headings.iter().all(|cell| is_heading(cell)) {
        return None;
    }
    records.peek()?;
    if let Err(error) = super::room::ensure_cells_fit(text) {
        return Some(Err(error));
    }
    let rows: Result<Vec<Row>, TextError> = records.map(|record| row(record, &headings, text)).collect();
    Some(rows.map(with_totals))
}

/// The offset of the first line that is no title, and the separator in it.
fn find_headings(text: &str) -> Option<(usize, char)> {
    let (mut offset, mut titles) = (0, 0);
    for whole_line in text.split_inclusive('\n') {
        let line = whole_line.trim_end_matches(['\r', '\n']);
        if !is_rule(line) && !line.starts_with('#') {
            // A spreadsheet pads a title with empty cells. A colon may be that of a key in YAML.
            let is_title = !line.trim_end_matches(SEPARATORS).contains(SEPARATORS) && !line.contains(':');
            if !is_title {
                return Some((offset, SEPARATORS.into_iter().find(|&separator| line.contains(separator))?));
            }
            titles += 1;
        }
        if titles > TITLE_LINES {
            break;
        }
        offset += whole_line.len();
    }
    None
}

/// Whether `text` is empty, or only draws a line under the headings.
fn is_rule(text: &str) -> bool {
    text.chars().all(|c| " -:".contains(c) || SEPARATORS.contains(&c))
}

fn is_heading(cell: &str) -> bool {
    cell.len() < 32 && cell.chars().all(|c| c.is_alphanumeric() || " _-()#".contains(c))
}

/// The rows of `text` from the offset `start` on, without comments and rules.
fn records(text: &str, start: usize, separator: char) -> impl Iterator<Item = Record> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator as u8)
        .comment(Some(b'#'))
        .has_headers(false)
        .flexible(true)
        .from_reader(&text.as_bytes()[start..]);
    let mut record = csv::StringRecord::new();
    let read = move || {
        let first_byte = start + reader.position().byte() as usize;
        // Reading cannot fail: the text is valid UTF-8 in memory, and rows may have any length.
        reader.read_record(&mut record).ok().filter(|&has_row| has_row)?;
        let cells = if separator == '|' { markdown_cells(&record) } else { record.iter().map(clean).collect() };
        Some(Record { cells, span: first_byte..start + reader.position().byte() as usize })
    };
    std::iter::from_fn(read).filter(|record| !record.cells.iter().all(|cell| is_rule(cell)))
}

/// Without padding, Markdown's code marks, or quotes that the reader left because a space came first.
fn clean(cell: &str) -> String {
    let cell = cell.trim();
    let unquoted = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.unwrap_or(cell).trim_matches('`').to_owned()
}

/// Undoes Markdown's escapes, of which `\|` has split a cell in two.
fn markdown_cells(record: &csv::StringRecord) -> Vec<String> {
    let (mut cells, mut cell) = (Vec::new(), String::new());
    for piece in record {
        let mut characters = piece.chars().peekable();
        let mut goes_on = false;
        while let Some(character) = characters.next() {
            goes_on = character == '\\' && characters.peek().is_none();
            cell.push(match character {
                '\\' if goes_on => '|',
                '\\' => characters.next_if(char::is_ascii_punctuation).unwrap_or('\\'),
                other => other,
            });
        }
        if !goes_on {
            cells.push(clean(&std::mem::take(&mut cell)));
        }
    }
    cells
}

fn row(record: Record, headings: &[String], text: &str) -> Result<Row, TextError> {
    let raw = text.get(record.span.clone()).unwrap_or_default();
    // The reader lets a quote that is never closed swallow the rows after it.
    let spans_lines = record.cells.iter().any(|cell| cell.contains('\n'));
    let cause = if spans_lines && raw.matches('"').count() % 2 == 1 {
        "a quote in this row is never closed".to_owned()
    } else if record.cells.len() != headings.len() {
        format!("this row has {} cells, but there are {} headings", record.cells.len(), headings.len())
    } else {
        return Ok(headings.iter().cloned().zip(record.cells.into_iter().map(Value::from)).collect());
    };
    let lines_before = text.bytes().take(record.span.start).filter(|&byte| byte == b'\n').count();
    let lines_skipped = raw.lines().take_while(|line| line.is_empty() || line.starts_with('#')).count();
    Err(TextError::At { line: lines_before + lines_skipped + 1, column: 1, cause })
}

/// A last row of totals becomes `total_` fields beside the list, as JSON would have them.
fn with_totals(mut rows: Vec<Row>) -> Value {
    let is_total = |row: &mut Row| {
        let mut cells = row.values().filter_map(Value::as_str).filter(|cell| !cell.is_empty());
        let label = cells.next().unwrap_or_default().trim_matches(['*', ':']).to_lowercase();
        // A file that happens to have such a name has a digest too.
        ["total", "totals", "sum"].contains(&label.as_str()) && cells.all(|cell| cell.len() < SHORTEST_DIGEST)
    };
    let Some(totals) = rows.pop_if(is_total) else { return rows.into() };
    let totals = totals.into_iter().map(|(heading, cell)| (format!("total_{heading}"), cell));
    Value::Object(totals.chain([("table".to_owned(), rows.into())]).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quoted_cells_hold_separators_quotes_and_line_breaks() {
        let text = "Shards\r\npath,note\r\n\"a,b.bin\",\"one\r\n# \"\"two\"\"\"\r\n\r\n# c\r\nc.bin, \"x\"\r\n";
        let expected = json!([{ "path": "a,b.bin", "note": "one\r\n# \"two\"" }, { "path": "c.bin", "note": "x" }]);
        assert_eq!(parse_table(text), Some(Ok(expected)));
        assert_eq!(parse_table("a | b\n--|--\nx\\_1\\|2 | `y`"), Some(Ok(json!([{ "a": "x_1|2", "b": "y" }]))));
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for ending in ["\n", "\r\n"] {
            let error = |text: &str| parse_table(&text.replace('\n', ending)).unwrap().unwrap_err().to_string();
            assert!(error("Title\na,b\n1,\"x\ny\"\n\n# c\n2\n").starts_with("line 7, column 1: this row has 1 cells"));
            assert!(error("a,b\n1,\"x\n2,y\n").starts_with("line 2, column 1: a quote"));
        }
    }
}
