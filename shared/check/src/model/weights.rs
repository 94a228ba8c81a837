//! The weights of a whole source, which may hold several models.

use std::ops::Range;

use foldhash::HashSet;

use super::stored::{has_all_files, listed_file};
use super::{ConfigFiles, prefixes};
use crate::checkpoint::{
    Content, Document, Entry, ExpectedFiles, FileLookup, Model, Survey, is_part_of_set, may_be_manifest,
};
use crate::container::{Holds, Listing};
use crate::dtype::DType;
use crate::format::Format;
use crate::human;
use crate::manifest::Detail;
use crate::name::path;
use crate::quant::{self, Builder, Config, Weight};
use crate::source::{Located, Location, Source, split_name};
use crate::tensor::{ListedFile, Stored, Unread};
use crate::verdict::{self, Code, Finding};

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
    pub copies: Vec<RankCopy>,
    /// About scales and configs.
    pub findings: Vec<Finding>,
}

/// A stored tensor that several ranks hold, and what one of the others has of it.
#[derive(Clone, Debug, PartialEq)]
pub struct RankCopy {
    pub first: Weight,
    pub copy: Weight,
}

/// What the configs that loaders read with a model say of its quantization.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeclaredQuantization {
    pub config: Config,
    /// No shard of the model is unread, so what is not seen is not there.
    pub is_complete: bool,
}

impl Weights {
    /// Reads the few bytes of shapes and markers that are kept in tensor data.
    pub(super) async fn read(
        source: &dyn Source,
        expected: &ExpectedFiles,
        survey: &Survey,
        configs: &ConfigFiles,
    ) -> (Self, Vec<Option<DeclaredQuantization>>) {
        let members = survey.by_model(expected);
        let of_manifest = expected.document().is_some_and(holds_bfloat16);
        let of_folder = bfloat16_shards(source, expected, survey).await;
        let mut weights = Self::default();
        let mut by_model = Vec::new();
        let mut declared = Vec::new();
        for (model, files) in &members {
            let u16_is_bf16 = of_manifest || files.iter().any(|file| of_folder.contains(&file.entry.name));
            let listed = files.iter().filter_map(|file| listed_file(file));
            let listed: Vec<ListedFile> = listed.map(|file| ListedFile { u16_is_bf16, ..file }).collect();
            let stored = Stored::all(&listed, has_all_files(expected, files));
            let is_complete = has_all_shards(model, files) && stored.iter().all(quant::is_described);
            weights.add_copies(&stored);
            let config = configs.quantization(files[0]);

            let mut own = match files[0].header().and_then(|listing| listing.graph.as_deref()) {
                Some(graph) => quant::group_by_graph(stored, graph),
                None => quant::group(source, stored, &config, is_complete).await,
            };
            source.yield_now().await;
            own.sort_by(|a, b| human::natural_order(&a.name, &b.name));
            by_model.push(own);
            declared
                .push(prefixes::goes_with_config(model, files).then_some(DeclaredQuantization { config, is_complete }));
        }
        let prefixes = prefixes::prefixes(&members, &by_model);
        for (((model, files), own), prefix) in members.iter().zip(by_model).zip(prefixes) {
            weights.note_unread(model, files, &prefix);
            weights.add_model(prefix, own);
        }
        let faults = weights.all.iter().filter_map(format_fault).collect();
        weights.findings.extend(verdict::fold_tensors(faults));
        (weights, declared)
    }

    fn add_copies(&mut self, stored: &[Stored]) {
        let mut builder = Builder::default();
        for first in stored {
            let pair = |copy| RankCopy { first: builder.plain(first), copy: builder.plain(copy) };
            self.copies.extend(first.copies.iter().map(pair));
        }
    }

    fn add_model(&mut self, prefix: String, mut own: Vec<Weight>) {
        if !prefix.is_empty() {
            own.iter_mut().for_each(|weight| weight.name = format!("{prefix}{}", weight.name).into());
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
        let similar: Vec<&str> = similar.iter().map(|weight| weight.name.as_str()).collect();
        Err(if self.hidden.may_hold(name) {
            format!("no tensor {name} is in the shards that could be read")
        } else if similar.is_empty() {
            format!("there is no tensor {name}; `peek` lists them")
        } else {
            format!("there is no tensor {name}; like it are {}", human::short_list(&similar))
        })
    }
}

/// What is wrong or unknown about the format of `weight`. Damage to its file is told with that file.
fn format_fault(weight: &Weight) -> Option<Finding> {
    let finding = match weight.values().err()? {
        Unread::Broken(fault) => (**fault).clone(),
        why @ Unread::ScalesElsewhere => Finding::note(Code::NotChecked, why.to_string()),
        why @ Unread::UnknownPacking(_) => Finding::note(Code::UnknownPacking, why.to_string()),
        _ => return None,
    };
    Some(weight.blame(finding))
}

fn has_all_shards(model: &Model, files: &[&FileLookup]) -> bool {
    let is_lone_shard = files.len() == 1 && model.index.is_none() && is_part_of_set(&files[0].entry.name);
    !is_lone_shard && unread_shards(files).next().is_none()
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

/// The arrays that a cache manifest beside them calls bfloat16.
async fn bfloat16_shards(source: &dyn Source, expected: &ExpectedFiles, survey: &Survey) -> HashSet<String> {
    let is_of_16_bits = |listing: &Listing| {
        listing.holds == Holds::Data && listing.tensors.iter().any(|array| array.dtype == DType::U16)
    };
    let mut shards = HashSet::default();
    if !survey.files.iter().filter_map(FileLookup::header).any(is_of_16_bits) {
        return shards;
    }
    for (name, at) in likely_manifests(source, expected).await {
        let Ok(Document { manifest, .. }) = Document::read(source, &at).await else { continue };
        if let Detail::Cache(cache) = &manifest.detail
            && cache.holds_bfloat16()
        {
            let implied = cache.implied_files(&manifest.files).concat();
            let (folder, _) = split_name(&name);
            shards.extend(manifest.files.iter().chain(&implied).map(|claim| format!("{folder}{}", claim.label())));
        }
    }
    shards
}

/// The names and places of those in a folder, or beside one local file.
async fn likely_manifests(source: &dyn Source, expected: &ExpectedFiles) -> Vec<(String, Location)> {
    let Some(folder) = expected.folder().filter(|at| expected.content == Content::Weights && at.is_local()) else {
        let with_place = |entry: &Entry| Some((entry.name.clone(), entry.places.first()?.clone()));
        return expected.likely_manifests().filter_map(with_place).collect();
    };
    let Ok(Located::Folder { files, .. }) = source.locate(&folder).await else { return Vec::new() };
    let beside = files.into_iter().map(|file| file.name).filter(|name| !name.contains('/') && may_be_manifest(name));
    beside.map(|name| (name.clone(), folder.join(&name))).collect()
}
