//! Manifests of a sharded cache, whose shards are numbered and named by a pattern.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::generic::{names, spelling};
use super::{Claim, Column, Count, CountKind, Detail, Family, Layout, Manifest, Role, Total, generic, whole_number};
use crate::verdict::{Code, Finding};
use crate::{human, limits};

const MOST_UNNAMED_FIELDS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cache {
    /// Each name pattern, by its field.
    pub patterns: Vec<(String, String)>,
    /// The rows of each shard, where given.
    pub rows: Vec<u64>,
    pub dataset_size: Option<u64>,
    pub stride: Option<u64>,
    /// The type of the cached values, which may differ from the type that stores their bits.
    pub dtype: Option<String>,
    /// Each field that has no pattern, after a field of its group that has one.
    #[serde(skip)]
    pub unnamed_fields: Vec<[String; 2]>,
}

impl Cache {
    pub fn holds_bfloat16(&self) -> bool {
        self.dtype.as_deref().is_some_and(|dtype| dtype.ends_with("bfloat16") || dtype == "bf16")
    }

    /// For each field without a pattern, the files that it would have if they are named as its sibling's `files` are.
    pub fn implied_files(&self, files: &[Claim]) -> Vec<Vec<Claim>> {
        let of_field = |[sibling, field]: &[String; 2]| {
            let implied = |claim: &Claim| {
                let (before, after) = claim.label().rsplit_once(sibling.as_str())?;
                Some(Claim { count: claim.count, ..Claim::named(format!("{before}{field}{after}")) })
            };
            files.iter().filter(|claim| claim.layout.is_some()).filter_map(implied).collect()
        };
        self.unnamed_fields.iter().map(of_field).collect()
    }

    /// The row arithmetic, a line for each side.
    pub fn arithmetic(&self) -> Vec<String> {
        let sum = self.rows.iter().copied().reduce(u64::saturating_add).map(human::number);
        let shards = human::count(self.rows.len(), "shard");
        let from_shards = sum.map(|sum| match self.rows[..] {
            [each, ..] if self.rows.iter().all(|&rows| rows == each) => {
                format!("{shards} × {} = {sum} rows", human::count(each, "row"))
            }
            _ => format!("{shards} hold {sum} rows"),
        });
        let from_dataset = self.dataset_size.zip(self.stride).map(|(size, stride)| {
            format!(
                "{} ÷ stride {stride} = {} rows",
                human::count(size, "sample"),
                human::number(size.div_ceil(stride))
            )
        });
        from_shards.into_iter().chain(from_dataset).collect()
    }
}

pub(super) fn read(root: &Value) -> Option<Manifest> {
    let (fields, shards) = (root.as_object()?, root["shards"].as_array()?);
    let is_pattern = |key: &str, text: &str| {
        let stem = key.strip_suffix("pattern").or(key.strip_suffix("template"));
        stem.is_some_and(|stem| text.contains('{') && !is_sentence(text) && !names::is_log(stem, text))
    };
    let patterns: Vec<(String, String)> = (fields.iter())
        .filter_map(|(key, value)| Some((key.clone(), value.as_str().filter(|text| is_pattern(key, text))?.to_owned())))
        .collect();
    if patterns.is_empty() || shards.iter().any(has_own_name) {
        return None;
    }

    let mut manifest = Manifest::new(Family::Cache, Vec::new(), &[("shards[].rows", "number of rows")]);
    for (key, value) in fields {
        if let Some((_, pattern)) = patterns.iter().find(|(field, _)| field == key) {
            manifest.columns.push(Column::new(key, "names of the shards"));
            add_shards(&mut manifest, root, shards, key, pattern, patterns.len() == 1);
        } else if let Some(object) = value.as_object().filter(|_| !spelling::is_about_logs(key)) {
            add_inputs(&mut manifest, key, object);
        }
    }
    let unnamed_fields = fields_without_pattern(fields, &patterns, &mut manifest.findings);
    let cache = Cache {
        patterns,
        rows: shards.iter().filter_map(|shard| whole_number(&shard["rows"])).collect(),
        dataset_size: whole_number(&root["dataset_size"]),
        stride: whole_number(&root["stride"]).filter(|&stride| stride > 0),
        dtype: root["dtype"].as_str().map(str::to_owned),
        unnamed_fields,
    };
    manifest.totals = totals(root, &cache, shards.len());
    Some(Manifest { detail: Detail::Cache(cache), ..manifest })
}

fn add_shards(manifest: &mut Manifest, root: &Value, shards: &[Value], field: &str, pattern: &str, only: bool) {
    let dtype = pattern.contains(".u16.").then(|| "U16".to_owned());
    let row_shape = ["num_queries", "query_dim"].iter().map(|key| whole_number(&root[key])).collect();
    let layout = Layout { dtype, row_shape };
    // One over the limit is enough to have the manifest refused.
    for shard in shards.iter().take((limits::FILES + 1).saturating_sub(manifest.files.len())) {
        let name = match expand(pattern, |key| shard.get(key).or(root.get(key))) {
            Ok(name) => name,
            Err(cause) => {
                manifest.findings.push(Finding::unusable(format!("{field} cannot name its shards: {cause}")));
                return;
            }
        };
        let mut claim = Claim { layout: Some(layout.clone()), ..Claim::named(name) };
        claim.count = whole_number(&shard["rows"]).map(|value| Count { kind: CountKind::Rows, value });
        if claim.count.is_none() && !shard["rows"].is_null() {
            claim.unusable.push(format!("its rows, {}, are not a number", human::clip(&shard["rows"].to_string(), 60)));
        }
        // With several files to a shard, only a prefix such as `mu_` tells which of them a digest is of.
        if only {
            claim = generic::with_facts(claim, shard);
        } else if let Some(record) = shard.as_object() {
            claim = generic::with_prefixed_facts(claim, field, record);
        }
        manifest.files.push(claim);
    }
}

/// A prompt's template has braces too, and a command may end in a file's name.
fn is_sentence(text: &str) -> bool {
    text.split_whitespace().count() > 2
}

fn has_own_name(shard: &Value) -> bool {
    shard.as_object().is_some_and(names::has_own_name)
}

/// A pinned input is `{path, sha256}`. Any other object may name files beside the manifest.
fn add_inputs(manifest: &mut Manifest, key: &str, object: &Map<String, Value>) {
    if let Some(path) = object.get("path").and_then(Value::as_str) {
        let mut claim = Claim { role: Role::Pinned, ..Claim::named(path) };
        generic::add_digests(&mut claim, object.get("sha256").unwrap_or(&Value::Null), Some("sha256"));
        manifest.files.push(claim);
        manifest.columns.push(Column::new(key, "pinned input: path and SHA-256"));
        return;
    }
    for (field, name) in object.iter().filter_map(|(field, value)| Some((field, value.as_str()?))) {
        if names::looks_like_file(name) && !is_sentence(name) && !names::is_log(field, name) {
            manifest.files.push(Claim { role: Role::Companion, ..Claim::named(name) });
            manifest.columns.push(Column::new(format!("{key}.{field}"), "file beside the manifest"));
        }
    }
}

/// Fills in a Python format string such as `s{stride}.shard{shard:03d}.npy`.
fn expand<'a>(pattern: &str, value_of: impl Fn(&str) -> Option<&'a Value>) -> Result<String, String> {
    let mut name = String::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('{') {
        let (placeholder, after) = after.split_once('}').ok_or("a brace is not closed")?;
        let (key, format) = placeholder.split_once(':').unwrap_or((placeholder, ""));
        let text = match value_of(key) {
            Some(Value::String(text)) => text.clone(),
            Some(number @ Value::Number(_)) => {
                whole_number(number).map_or(number.to_string(), |whole| whole.to_string())
            }
            _ => return Err(format!("the manifest has no value for {{{key}}}")),
        };
        let width = match format.trim_end_matches('d') {
            "" => 0,
            padded => (padded.strip_prefix('0').and_then(|width| width.parse::<u8>().ok()))
                .ok_or_else(|| format!("the format {{{placeholder}}} is not supported"))?,
        };
        name += &format!("{before}{text:0>0$}", usize::from(width));
        if name.len() + after.len() > limits::NAME_BYTES {
            return Err(format!("a name would be longer than {} bytes", limits::NAME_BYTES));
        }
        rest = after;
    }
    Ok(name + rest)
}

/// `posterior_fields: ["mu"]` promises files that only `posterior_mu_pattern` could name.
fn fields_without_pattern(
    fields: &Map<String, Value>,
    patterns: &[(String, String)],
    findings: &mut Vec<Finding>,
) -> Vec<[String; 2]> {
    let mut unnamed_fields = Vec::new();
    for (key, names) in fields {
        let Some(group) = key.strip_suffix("fields") else { continue };
        let has_pattern = |name: &&str| patterns.iter().any(|(field, _)| field.starts_with(&format!("{group}{name}_")));
        let (named, unnamed): (Vec<&str>, Vec<&str>) =
            names.as_array().into_iter().flatten().filter_map(Value::as_str).partition(has_pattern);
        for name in unnamed {
            let message = format!(
                "{key} lists {name:?}, but no pattern names its files, so they are checked only if they are named as \
                 those of another field are"
            );
            findings.push(Finding::note(Code::NotChecked, message));
            unnamed_fields.extend(named.first().map(|sibling| [(*sibling).to_owned(), name.to_owned()]));
        }
    }
    unnamed_fields.truncate(MOST_UNNAMED_FIELDS);
    unnamed_fields
}

fn totals(root: &Value, cache: &Cache, shards: usize) -> Vec<Total> {
    let total = |field: &str, actual: Option<u64>, basis: &str, binding| {
        let declared = whole_number(&root[field])?;
        Some(Total { field: field.to_owned(), declared, actual: actual?, basis: basis.to_owned(), binding })
    };
    let rows = cache.rows.iter().copied().reduce(u64::saturating_add).filter(|_| cache.rows.len() == shards);
    // Whether a last, partial stride gives a row is up to the script.
    let strided = cache.dataset_size.zip(cache.stride).map(|(size, stride)| match whole_number(&root["total_rows"]) {
        Some(declared) if declared == size / stride => declared,
        _ => size.div_ceil(stride),
    });
    let counts = ["nshard", "nshards", "num_shards"]
        .map(|field| total(field, Some(shards as u64), "the number of shards listed", true));
    let sums = [
        total("total_rows", rows, "the sum of the listed rows", true),
        total("total_rows", strided, "dataset_size ÷ stride", false),
    ];
    counts.into_iter().chain(sums).flatten().collect()
}
