//! Tables and sentences that fit the width of the terminal.

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};
use console::{Term, measure_text_width};
use shardlens_engine::system;
use shardlens_shared::human::{self, printable};
use shardlens_shared::table::Table;

/// Between two columns.
const GAP: u16 = 2;

/// Text is wrapped down to this width before a column of numbers is left out.
const NARROWEST_TEXT: usize = 24;

/// `None` for a pipe or a file, whose lines programs read, unless `COLUMNS` is set.
pub fn width() -> Option<u16> {
    let of_terminal = || Term::stdout().size_checked().map(|(_, columns)| columns);
    system::variable("COLUMNS")
        .and_then(|columns| columns.parse().ok())
        .or_else(of_terminal)
        .filter(|&width| width >= 20)
}

/// `text`, which may have colours, with its later lines indented.
pub fn wrapped(text: &str, width: Option<u16>) -> String {
    let Some(width) = width else { return text.to_owned() };
    let options = textwrap::Options::new(width.into()).subsequent_indent("  ");
    textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

pub fn table(content: &Table, width: Option<u16>) -> String {
    let titles: Vec<String> = content.columns.iter().map(|column| column.title.to_uppercase()).collect();
    let text_of = |cell: &shardlens_shared::table::Cell| printable(&human::clip(&cell.text(), 300)).into_owned();
    let rows: Vec<Vec<String>> = content.rows.iter().map(|row| row.iter().map(text_of).collect()).collect();
    let all = || (0..titles.len()).collect();
    let shown: Vec<usize> = width.map_or_else(all, |width| columns_that_fit(content, &titles, &rows, width.into()));

    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(shown.iter().map(|&column| &titles[column]));
    for row in &rows {
        table.add_row(shown.iter().map(|&column| &row[column]));
    }
    if let Some(width) = width {
        // The gap after the last column is trimmed.
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width + GAP);
    }
    for (column, &place) in table.column_iter_mut().zip(&shown) {
        column.set_padding((0, GAP));
        if content.columns[place].is_numeric {
            column.set_constraint(ColumnConstraint::ContentWidth).set_cell_alignment(CellAlignment::Right);
        }
    }
    let hidden = (0..titles.len()).filter(|column| !shown.contains(column));
    match hidden.map(|column| content.columns[column].title.as_str()).collect::<Vec<_>>().join(", ").as_str() {
        "" => table.trim_fmt(),
        hidden => format!("{}\n{}", table.trim_fmt(), wrapped(&format!("Too wide to show: {hidden}."), width)),
    }
}

/// Columns of numbers give way, from the right, until the names have half of the width, or all that they need.
fn columns_that_fit(content: &Table, titles: &[String], rows: &[Vec<String>], width: usize) -> Vec<usize> {
    let needed = |column: usize| {
        let texts = rows.iter().map(|row| &row[column]).chain([&titles[column]]);
        let widest = texts.map(|text| measure_text_width(text)).max().unwrap_or(0);
        let most = if column == 0 {
            width / 2
        } else if content.columns[column].is_numeric {
            widest
        } else {
            NARROWEST_TEXT
        };
        widest.min(most) + usize::from(GAP)
    };
    let needs: Vec<usize> = (0..titles.len()).map(needed).collect();
    let mut shown: Vec<usize> = (0..titles.len()).collect();
    while shown.iter().map(|&column| needs[column]).sum::<usize>() > width + usize::from(GAP)
        && let Some(last) = shown.iter().rposition(|&column| column > 1 && content.columns[column].is_numeric)
    {
        shown.remove(last);
    }
    shown
}
