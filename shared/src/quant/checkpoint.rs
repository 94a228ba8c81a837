//! The weights of a whole source, which may hold several models.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::config::Config;
use super::group::{Assumptions, Grouped, Rotated, group, may_hold_codes, plain};
use super::module::Context;
use super::stored::Stored;
use super::{Values, Weight, formats, names};
use crate::checkpoint::{Document, ExpectedFiles, FileLookup, Model, Survey, is_part_of_set};
use crate::dtype::DType;
use crate::header::{self, Format, Header, Tensor};
use crate::human;
use crate::manifest::Detail;
use crate::model::ConfigFiles;
use crate::name::path;
use crate::source::{Location, Prefetched, Source, split_name};
use crate::verdict::{self, Code, Finding};

/// Markers are smaller than this.
const SMALL: u64 = 4096;

/// The markers that are read together, and the requests that are in flight for them. Neighbours share a
/// request, so the first bounds the memory for the bytes between them.
const MARKERS_AT_ONCE: usize = 512;
const REQUESTS_AT_ONCE: usize = 64;

/// What may be in shards that could not be read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnreadTensors {
    /// The modules that an index places there.
    modules: HashSet<String>,
    /// No index tells.
    anything: bool,
}

impl UnreadTensors {
    pub fn may_hold(&self, name: &str) -> bool {
        self.anything || self.modules.contains(path::parent(name))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights {
    /// Model by model, and in each by name.
    pub all: Vec<Weight>,
    /// What each model puts before its names, and its share of `all`.
    pub models: Vec<(String, Range<usize>)>,
    pub hidden: UnreadTensors,
    /// About scales and configs.
    pub findings: Vec<Finding>,
}

/// What the configs that loaders read with a model say of its quantization.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeclaredQuantization {
    pub config: Config,
    /// No shard of the model is unread, so what is not seen is not there.
    pub is_complete: bool,
}

/// What is known of one model that [`Weights`] has no room for.
pub(crate) struct Beside {
    pub config: Option<DeclaredQuantization>,
    pub rotated: Vec<Rotated>,
}

impl Weights {
    /// Reads the few bytes of shapes and markers that are kept in tensor data. The caller has `made` some weights of
    /// each model already, whose tensors are passed over.
    pub(crate) async fn read_beside(
        source: &dyn Source,
        subject: &ExpectedFiles,
        survey: &Survey,
        configs: &ConfigFiles,
        made: Vec<Vec<Weight>>,
        is_listing: bool,
    ) -> (Self, Vec<Beside>) {
        let mut made = made.into_iter();
        let members = survey.by_model(subject);
        let of_manifest = subject.document().is_some_and(holds_bfloat16);
        let of_folder = bfloat16_shards(source, subject, survey).await;
        let mut weights = Self::default();
        let (mut by_model, mut beside) = (Vec::new(), Vec::new());
        for (model, files) in &members {
            let is_lone_shard = files.len() == 1 && model.index.is_none() && is_part_of_set(&files[0].entry.name);
            let made = made.next().unwrap_or_default();
            let assumptions = Assumptions {
                is_complete: unread_shards(files).next().is_none() && !is_lone_shard && made.is_empty(),
                u16_is_bf16: of_manifest || files.iter().any(|file| of_folder.contains(&file.entry.name)),
                is_listing,
            };
            let is_main = names::goes_with_config(model, files);
            let (Grouped { weights: mut own, rotated }, config) =
                Self::of_model(source, configs.quantization(files[0]), files, &made, assumptions).await;
            beside.push(Beside { config: Some(config).filter(|_| is_main), rotated });
            own.extend(made);
            source.yield_now().await;
            own.sort_by(|a, b| human::natural_order(&a.name, &b.name));
            by_model.push(own);
        }
        let prefixes = names::prefixes(&members, &by_model);
        for (((model, files), own), prefix) in members.iter().zip(by_model).zip(prefixes) {
            weights.note_unread(model, files, &prefix);
            weights.add_model(prefix, own);
        }
        let faults = weights.all.iter().filter_map(Weight::format_fault).collect();
        weights.findings.extend(verdict::fold_tensors(faults));
        (weights, beside)
    }

    fn add_model(&mut self, prefix: String, mut own: Vec<Weight>) {
        if !prefix.is_empty() {
            own.iter_mut().for_each(|weight| weight.name.insert_str(0, &prefix));
        }
        self.models.push((prefix, self.all.len()..self.all.len() + own.len()));
        // Most sources have one model, whose many weights then need not be copied.
        if self.all.is_empty() { self.all = own } else { self.all.extend(own) }
    }

    /// Notes what may be in the shards of `model` that could not be read.
    fn note_unread(&mut self, model: &Model, files: &[&FileLookup], prefix: &str) {
        for file in unread_shards(files) {
            match model.index.as_ref().and_then(|index| index.shards.get(&file.entry.name)) {
                Some(names) => {
                    self.hidden.modules.extend(names.iter().map(|name| format!("{prefix}{}", path::parent(name))))
                }
                None => self.hidden.anything = true,
            }
        }
    }

    async fn of_model(
        source: &dyn Source,
        config: Config,
        files: &[&FileLookup],
        made: &[Weight],
        assumptions: Assumptions,
    ) -> (Grouped, DeclaredQuantization) {
        let found = files.iter().filter_map(|file| Some((file, file.sighting.as_ref().ok()?, file.header()?)));
        let files: Vec<(Arc<str>, Arc<Location>, _, _)> = found
            .map(|(file, found, header)| {
                (file.entry.name.as_str().into(), found.at.clone().into(), header, found.inspection.size)
            })
            .collect();
        let stored = files.iter().flat_map(|(file, at, header, size)| {
            header.tensors.iter().map(move |tensor| Stored {
                tensor,
                dtype: DType::named(&tensor.dtype),
                file,
                header,
                at,
                damage: damage(tensor, header, *size),
            })
        });
        let made: HashSet<&str> = made.iter().map(|weight| weight.name.as_str()).collect();
        let mut stored: Vec<Stored> = stored.filter(|stored| !made.contains(stored.name.as_str())).collect();
        let flags: Vec<Stored> = stored.extract_if(.., |stored| is_flag(stored)).collect();

        let has_codes = stored.iter().any(|stored| may_hold_codes(stored) && !stored.file.ends_with(".npy"));
        let data = markers(source, if has_codes { &stored } else { &[] }).await;

        let is_complete = assumptions.is_complete && stored.iter().all(|stored| stored.damage != Some(MISFIT));
        let assumptions = Assumptions { is_complete, ..assumptions };
        let mut grouped = match has_codes {
            true => with_codes(source, stored, &flags, &config, data, assumptions).await,
            false => all_plain(source, &stored, assumptions).await,
        };
        if config.is_quantized() || grouped.weights.iter().any(|weight| !weight.stored.is_empty()) {
            grouped.weights.iter_mut().for_each(Weight::count_only_parameters);
        }
        (grouped, DeclaredQuantization { config, is_complete })
    }

    /// The weight called `name`, that has a stored tensor of that name, or whose module or npy file it names.
    pub(crate) fn find(&self, name: &str) -> Result<&Weight, String> {
        let is_other_name = |weight: &&Weight| {
            weight.stored.iter().any(|stored| stored == name)
                || name.strip_suffix(".npy") == Some(&weight.name)
                || weight.name.strip_suffix(".weight") == Some(name)
        };
        if let Some(weight) = self.all.iter().find(|weight| weight.name == name) {
            return Ok(weight);
        }
        if let [weight] = self.all.iter().filter(is_other_name).collect::<Vec<_>>()[..] {
            return Ok(weight);
        }
        let similar: Vec<&Weight> = self.all.iter().filter(|weight| weight.name.contains(name)).collect();
        // A model's prefix may be left out if only one model has a weight of that name.
        let lacks_only_prefix =
            |weight: &&Weight| weight.name.strip_suffix(name).is_some_and(|prefix| prefix.ends_with([':', '/']));
        if let [weight] = similar.iter().copied().filter(lacks_only_prefix).collect::<Vec<_>>()[..] {
            return Ok(weight);
        }
        let similar: Vec<&String> = similar.iter().map(|weight| &weight.name).collect();
        Err(if self.hidden.may_hold(name) {
            format!("no tensor {name} is in the shards that could be read")
        } else if similar.is_empty() {
            format!("there is no tensor {name}; `peek` lists them")
        } else {
            format!("there is no tensor {name}; like it are {}", human::short_list(&similar))
        })
    }
}

fn is_flag(stored: &Stored) -> bool {
    matches!(stored.shape[..], [0 | 2]) && formats::is_flag(stored.role())
}

async fn all_plain(source: &dyn Source, stored: &[Stored<'_>], assumptions: Assumptions) -> Grouped {
    let mut weights = Vec::with_capacity(stored.len());
    for some in stored.chunks(16_384) {
        weights.extend(some.iter().map(|stored| plain(stored, assumptions)));
        source.yield_now().await;
    }
    Grouped { weights, rotated: Vec::new() }
}

async fn with_codes<'a>(
    source: &dyn Source,
    mut stored: Vec<Stored<'a>>,
    flags: &[Stored<'a>],
    config: &'a Config,
    data: HashMap<String, bytes::Bytes>,
    assumptions: Assumptions,
) -> Grouped {
    // Sizes are computed with from here on, so absurd ones are kept out.
    let absurd: Vec<Stored> = stored.extract_if(.., |it| it.damage == Some(MISFIT) || it.bytes() == 0).collect();
    source.yield_now().await;
    let context = Context::new(stored, flags.iter().map(|flag| flag.tensor.name.as_str()).collect(), config, data);
    source.yield_now().await;
    let mut grouped = group(source, &context, assumptions).await;
    grouped.weights.extend(absurd.iter().map(|stored| plain(stored, assumptions)));
    grouped
}

impl Weight {
    /// In a quantized model, markers and the scales of activations and caches are no parameters.
    fn count_only_parameters(&mut self) {
        let role = self.name.rsplit('.').next().unwrap_or_default();
        if self.stored.is_empty() && self.parameters.is_some() && formats::is_no_parameter(role) {
            self.parameters = Some(0);
        }
    }

    /// What is wrong or unknown about its format. Damage to its file is told with that file.
    fn format_fault(&self) -> Option<Finding> {
        match &self.values {
            Values::Broken(finding) if finding.code != Code::UnusableInput => Some(self.blame((**finding).clone())),
            Values::Opaque(_, why) if self.parameters.is_none() => {
                Some(self.blame(Finding::note(Code::UnknownPacking, why)))
            }
            _ => None,
        }
    }

    /// `tensor` of `file` as a weight of its own, even if it is only the scales of another.
    pub(crate) fn of_stored(file: &FileLookup, tensor: &Tensor) -> Option<Self> {
        let (found, header) = (file.sighting.as_ref().ok()?, file.header()?);
        let stored = Stored {
            tensor,
            dtype: DType::named(&tensor.dtype),
            file: &file.entry.name.as_str().into(),
            header,
            at: &found.at.clone().into(),
            damage: damage(tensor, header, found.inspection.size),
        };
        Some(plain(&stored, Assumptions { is_complete: true, u16_is_bf16: false, is_listing: false }))
    }
}

/// Those of `files` that should have a header and have none.
fn unread_shards<'a>(files: &'a [&'a FileLookup]) -> impl Iterator<Item = &'a &'a FileLookup> {
    let is_partly_read = files.iter().any(|file| file.header().is_some());
    let should_have_header =
        move |file: &FileLookup| is_partly_read || Format::of_name(&file.entry.name).is_some_and(Format::has_header);
    files.iter().filter(move |file| file.header().is_none() && should_have_header(file))
}

fn holds_bfloat16(document: &Document) -> bool {
    matches!(&document.manifest.detail, Detail::Cache(cache) if cache.holds_bfloat16())
}

/// The files of a folder that a cache manifest among them calls bfloat16.
async fn bfloat16_shards(source: &dyn Source, subject: &ExpectedFiles, survey: &Survey) -> HashSet<String> {
    let mut shards = HashSet::default();
    let has_arrays = survey.files.iter().any(|file| file.entry.name.ends_with(".npy"));
    for entry in subject.likely_manifests().filter(|_| has_arrays) {
        if let Some(at) = entry.places.first()
            && let Some(document) = Document::read(source, at).await.ok().filter(holds_bfloat16)
        {
            let (folder, _) = split_name(&entry.name);
            shards.extend(document.manifest.files.iter().map(|claim| format!("{folder}{}", claim.label())));
        }
    }
    shards
}

const MISFIT: &str = "its shape disagrees with its bytes";

fn damage(tensor: &Tensor, header: &Header, file_size: Option<u64>) -> Option<&'static str> {
    let block = header::block_of(&tensor.dtype);
    // Dividing would round part of a block down to no bytes at all.
    let fits = |(values, bytes): (u64, u64)| {
        let needed = tensor.elements().map(|elements| u128::from(elements) * u128::from(bytes));
        needed == Some(u128::from(tensor.bytes()) * u128::from(values))
    };
    if tensor.end >= 1 << 50 || header.data_start >= 1 << 50 || block.is_some_and(|block| !fits(block)) {
        return Some(MISFIT);
    }
    file_size.filter(|&size| size < header.data_start + tensor.end).map(|_| "its file is cut short")
}

/// The data of the small tensors that say how others are packed, by name.
async fn markers(source: &dyn Source, stored: &[Stored<'_>]) -> HashMap<String, bytes::Bytes> {
    let wanted: Vec<&Stored> = stored
        .iter()
        .filter(|stored| stored.damage.is_none() && stored.bytes() < SMALL && formats::is_marker(stored.role()))
        .collect();
    let mut markers = HashMap::default();
    for some in wanted.chunks(MARKERS_AT_ONCE) {
        let ranges = some.iter().map(|stored| (&**stored.at, stored.part().range()));
        let fetched = Prefetched::new(source, ranges.collect(), REQUESTS_AT_ONCE).await;
        for stored in some {
            if let Ok(bytes) = fetched.read(stored.at, stored.part().range()).await {
                // A copy, so that the rest of the answer is freed.
                markers.insert(stored.name.clone(), bytes::Bytes::copy_from_slice(&bytes));
            }
        }
    }
    markers
}
