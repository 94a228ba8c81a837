//! The files of one model against one another, and against their index.

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use crate::checkpoint::{FileLookup, Model};

use crate::container::{Listing, StoredTensor};
use crate::human;
use crate::manifest::Index;
use crate::verdict::{Code, Finding};

pub(super) fn check(model: &Model, files: &[&FileLookup]) -> Vec<Finding> {
    let mut seen = HashSet::new();
    let headers = files.iter().filter_map(|file| Some((file.entry.name.as_str(), file.header()?)));
    let headers: Vec<(&str, &Listing)> = headers.filter(|(name, _)| seen.insert(*name)).collect();

    let differences: Vec<Difference> = match &model.index {
        Some(index) => headers.iter().map(|&(file, header)| Difference::of(index, file, header)).collect(),
        None => Vec::new(),
    };
    // An index gives each name one shard, so shards that agree with it repeat none.
    let agrees_with_index = model.index.is_some() && differences.iter().all(Difference::is_empty);
    let (homes, mut findings) = if agrees_with_index { Default::default() } else { find_homes(&headers) };
    findings.extend(differences.iter().flat_map(|difference| difference.findings(&model.name, &homes)));
    if headers.len() == files.len() {
        findings.extend(model.index.as_ref().and_then(|index| against_total(&model.name, index, files)));
        findings.extend(against_split(&headers, model.index.as_ref().map_or(homes.len(), |index| index.tensor_count)));
    }
    findings
}

/// The first file that holds each tensor, and a finding for each file that holds some again.
fn find_homes<'a>(headers: &[(&'a str, &'a Listing)]) -> (HashMap<&'a str, &'a str>, Vec<Finding>) {
    let mut findings = Vec::new();
    let mut homes: HashMap<&str, &str> = HashMap::with_capacity(headers.iter().map(|(_, h)| h.tensors.len()).sum());
    for &(file, header) in headers {
        // Chunks share the name of their tensor. Whether they fit together shows when they are assembled.
        let whole = header.tensors.iter().filter(|tensor| tensor.placement().chunk.is_none());
        let names = whole.map(|tensor| tensor.name.as_str());
        let repeated: Vec<&str> = names.filter(|name| *homes.entry(name).or_insert(file) != file).collect();
        if let Some(first) = repeated.first() {
            let message = format!(
                "{} also in another shard ({first} in {}), so which copy loads depends on the order; \
                 save the model again",
                tensors(&repeated, "is", "are"),
                homes[first],
            );
            findings.push(Finding::error(Code::DuplicateTensor, message).about(file).on_tensor(first));
        }
    }
    (homes, findings)
}

/// `2 tensors (a, b) are`.
fn tensors(names: &[&str], one: &str, many: &str) -> String {
    format!(
        "{} ({}) {}",
        human::count(names.len(), "tensor"),
        human::short_list(names),
        if names.len() == 1 { one } else { many }
    )
}

/// How one shard differs from what the index says of it.
struct Difference<'a> {
    file: &'a str,
    missing: Vec<&'a str>,
    unlisted: Vec<&'a str>,
}

impl<'a> Difference<'a> {
    fn of(index: &'a Index, file: &'a str, header: &'a Listing) -> Self {
        let listed = index.shards.get(file).map_or(&[][..], |tensors| tensors);
        let names = || header.tensors.iter().map(|tensor| tensor.name.as_str());
        let mut left: HashSet<&str> = names().collect();
        let missing = listed.iter().map(String::as_str).filter(|name| !left.remove(name)).collect();
        Self { file, missing, unlisted: names().filter(|name| left.contains(name)).collect() }
    }

    fn is_empty(&self) -> bool {
        self.missing.is_empty() && self.unlisted.is_empty()
    }

    fn findings(&self, index_name: &str, homes: &HashMap<&str, &str>) -> Vec<Finding> {
        let Self { file, missing, unlisted } = self;
        let fix = "the index and the shards are from different saves, so fetch or write both again";
        let mut findings = Vec::new();
        if let Some(first) = missing.first() {
            let elsewhere = homes.get(first).map(|home| format!(" ({first} is in {home})")).unwrap_or_default();
            let message =
                format!("{} not here, where {index_name} says{elsewhere}; {fix}", tensors(missing, "is", "are"));
            findings.push(Finding::error(Code::IndexMissingTensor, message).about(file).on_tensor(first));
        }
        if let Some(first) = unlisted.first() {
            let message = format!(
                "{} here, but not listed for this shard in {index_name}; {fix}",
                tensors(unlisted, "is", "are")
            );
            findings.push(Finding::error(Code::IndexUnlistedTensor, message).about(file).on_tensor(first));
        }
        findings
    }
}

/// A warning only: no loader depends on `total_size`, and some writers put file sizes there.
fn against_total(index_name: &str, index: &Index, files: &[&FileLookup]) -> Option<Finding> {
    let sum = |measure: fn(&FileLookup) -> Option<u64>| {
        files.iter().filter_map(|file| measure(file)).fold(0, u64::saturating_add)
    };
    let (payload, whole) = (sum(|file| file.header().map(Listing::payload)), sum(|file| file.inspection()?.size));
    // Tied weights share their bytes in a PyTorch file, and some writers count them twice.
    let unshared =
        sum(|file| Some(file.header()?.tensors.iter().map(StoredTensor::bytes).fold(0, u64::saturating_add)));
    let declared = index.total_size.filter(|declared| ![payload, whole, unshared].contains(declared))?;
    let (declared, payload) = (human::number(declared), human::count(payload, "byte"));
    let message = format!("metadata.total_size is {declared}, but the shards hold {payload} of tensor data");
    Some(Finding::warning(Code::TotalMismatch, message).about(index_name))
}

/// The parts of a split GGUF file say how many tensors there are in all.
fn against_split(headers: &[(&str, &Listing)], tensors: usize) -> Option<Finding> {
    let (file, header) = headers.first()?;
    let number = |key: &str| usize::try_from(header.metadata.number(key)?).ok();
    let (parts, declared) = (number("split.count")?, number("split.tensors.count")?);
    let (read, found) = (human::count(headers.len(), "part"), human::count(tensors, "tensor"));
    let finding = if parts > headers.len() {
        Finding::note(Code::NotChecked, format!("this model is split into {parts} parts; only {read} was read"))
    } else if declared != tensors {
        Finding::error(
            Code::CountMismatch,
            format!("it declares {declared} tensors in all, but its {read} hold {found}"),
        )
    } else {
        return None;
    };
    Some(finding.about(file))
}
