//! Checks of where tensors lie: against one another, and against the size of the file.

use foldhash::{HashSet, HashSetExt};

use super::Parsed;
use crate::container::StoredTensor;
use crate::human;
use crate::verdict::{Code, Finding};

/// Collects the tensors that share a fault, since one cause can hit thousands of them.
#[derive(Default)]
pub struct Faults {
    first: Option<(String, String)>,
    count: u64,
}

impl Faults {
    pub fn add(&mut self, tensor: &StoredTensor, describe: impl FnOnce() -> String) {
        self.first.get_or_insert_with(|| (tensor.name.to_string(), describe()));
        self.count += 1;
    }

    /// One finding, made by `finding` from the first tensor's description and `advice`.
    pub fn report(self, finding: impl FnOnce(String) -> Finding, advice: &str) -> Option<Finding> {
        let (tensor, description) = self.first?;
        let more = match self.count - 1 {
            0 => String::new(),
            more => format!(" (and {} likewise)", human::count(more, "more tensor")),
        };
        Some(finding(format!("{} {description}{more}; {advice}", human::clip(&tensor, 200))).on_tensor(&tensor))
    }

    pub fn invalid(self) -> Option<Finding> {
        self.report(|message| Finding::error(Code::InvalidHeader, message), "the file must be written again")
    }

    pub fn unknown_dtype(self) -> Option<Finding> {
        self.report(|message| Finding::warning(Code::UnknownDtype, message), "its size is not checked")
    }
}

/// Sorts `tensors` by offset, and finds overlaps, repeated names, and gaps wider than `padding`.
pub fn arrange(tensors: &mut [StoredTensor], padding: Option<u64>) -> Vec<Finding> {
    tensors.sort_by_key(|tensor| (tensor.start, tensor.end));
    let (mut gaps, mut overlaps, mut repeats) = (Faults::default(), Faults::default(), Faults::default());
    let mut names = HashSet::with_capacity(tensors.len());
    let (mut reached, mut previous) = (0, "");
    for tensor in &*tensors {
        match tensor.start.checked_sub(reached) {
            None => overlaps.add(tensor, || {
                let shared = reached.min(tensor.end).saturating_sub(tensor.start);
                format!("overlaps {previous} by {}", human::count(shared, "byte"))
            }),
            Some(gap) if padding.is_some_and(|padding| gap > padding) => {
                gaps.add(tensor, || format!("follows a gap of {} that no tensor covers", human::count(gap, "byte")));
            }
            Some(_) => {}
        }
        if !names.insert(&tensor.name) {
            repeats.add(tensor, || "is in the header twice".to_owned());
        }
        if tensor.end >= reached {
            (reached, previous) = (tensor.end, &tensor.name);
        }
    }
    [gaps, overlaps, repeats].into_iter().filter_map(Faults::invalid).collect()
}

/// Whether the file is as long as its header says.
pub(super) fn against_size(parsed: &Parsed, size: Option<u64>) -> Option<Finding> {
    let Some(size) = size else {
        return Some(Finding::not_checked("the server gives no file size, so truncation cannot be judged"));
    };
    let header = &parsed.listing;
    // A GGUF file without tensors need not pad its header.
    let data_start = if header.tensors.is_empty() { header.data_start.min(size) } else { header.data_start };
    let expected = data_start.saturating_add(header.payload());
    let sizes = || format!("{} where the header needs {}", human::count(size, "byte"), human::number(expected));
    if size < expected {
        let present = size.saturating_sub(data_start);
        let cut: Vec<&str> = header.tensors.iter().filter(|t| t.end > present).map(|t| t.name.as_str()).collect();
        let message = format!(
            "the last {} are missing ({}), which cuts {} of {}: {}; download or copy it again",
            human::count(expected - size, "byte"),
            sizes(),
            human::number(cut.len() as u64),
            human::count(header.tensors.len(), "tensor"),
            human::short_list(&cut),
        );
        return Some(Finding::error(Code::Truncated, message).on_tensor(cut.first().unwrap_or(&"")));
    }
    let Some(padding) = parsed.padding else {
        return Some(Finding::not_checked("the length of its last tensor is unknown, so truncation cannot be judged"));
    };
    (size - expected > padding).then(|| {
        let message = format!(
            "{} follow the last tensor ({}); a download may have been resumed onto a whole file, so fetch it again",
            human::count(size - expected, "byte"),
            sizes(),
        );
        Finding::error(Code::TrailingBytes, message)
    })
}

/// Gives a last tensor of unknown length the rest of the file, so that its bytes can be compared.
pub(super) fn extend_open_end(parsed: &mut Parsed, size: Option<u64>) {
    let Parsed { listing: header, padding: None, .. } = parsed else { return };
    if let (Some(last), Some(size)) = (header.tensors.last_mut(), size) {
        last.end = last.end.max(size.saturating_sub(header.data_start));
    }
}
