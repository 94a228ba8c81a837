//! The weights of a whole source, which may hold several models.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::StreamExt;

use super::config::Config;
use super::group::{Assumptions, group, may_hold_codes, plain};
use super::module::{Context, Stored};
use super::{Values, Weight, formats};
use crate::checkpoint::{Document, Model, Sighted, Subject, Survey, is_part_of_set, unsharded};
use crate::dtype::DType;
use crate::finding::{self, Code, Finding};
use crate::header::{self, Format, Header, Tensor};
use crate::manifest::Detail;
use crate::source::{Location, Source, split_name};
use crate::{family, human};

/// The stems of the files that libraries load when they are given a folder.
const MAIN_MODELS: [&str; 3] = ["model", "diffusion_pytorch_model", "adapter_model"];

/// Tensors that hold a shape are smaller than this, and are read together if they lie this close.
const SMALL: u64 = 4096;

/// What may be in shards that could not be read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hidden {
    /// The modules that an index places there.
    modules: HashSet<String>,
    /// No index tells.
    anything: bool,
}

impl Hidden {
    pub fn may_hold(&self, name: &str) -> bool {
        self.anything || self.modules.contains(family::module(name))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights {
    /// Model by model, and in each by name.
    pub all: Vec<Weight>,
    /// What each model puts before its names, and its share of `all`.
    pub models: Vec<(String, Range<usize>)>,
    pub hidden: Hidden,
    /// About scales and configs.
    pub findings: Vec<Finding>,
}

impl Weights {
    /// Reads configs, and the few bytes of shapes that are kept in tensor data.
    pub async fn read(source: &dyn Source, subject: &Subject, survey: &Survey) -> Self {
        let members = survey.by_model(subject);
        let read: Vec<String> = members
            .iter()
            .filter(|(.., files)| files.iter().any(|file| file.header().is_some()))
            .map(|(.., files)| unsharded(&files[0].entry.name))
            .collect();
        let of_manifest = subject.document().is_some_and(holds_bfloat16);
        let of_folder = bfloat16_shards(source, subject, survey).await;
        let mut weights = Self::default();
        for (model, files) in members {
            let prefix = prefix(files[0], &read);
            let is_alone = files.len() == 1 && model.index.is_none() && is_part_of_set(&files[0].entry.name);
            let is_complete = !weights.note_unread(model, &files, &prefix) && !is_alone;
            let u16_is_bf16 = of_manifest || files.iter().any(|file| of_folder.contains(&file.entry.name));
            let mut own = weights.of_model(source, subject, &files, Assumptions { is_complete, u16_is_bf16 }).await;
            source.breathe().await;
            own.sort_by(|a, b| human::natural_order(&a.name, &b.name));
            own.iter_mut().filter(|_| !prefix.is_empty()).for_each(|weight| weight.name.insert_str(0, &prefix));
            weights.models.push((prefix, weights.all.len()..weights.all.len() + own.len()));
            if weights.all.is_empty() { weights.all = own } else { weights.all.extend(own) }
        }
        let broken = weights.all.iter().filter_map(|weight| match &weight.values {
            Values::Broken(finding) if finding.code != Code::UnusableInput => Some(weight.blame((**finding).clone())),
            Values::Opaque(_, why) if weight.parameters.is_none() => {
                Some(weight.blame(Finding::note(Code::UnknownPacking, why)))
            }
            _ => None,
        });
        weights.findings.extend(finding::fold_tensors(broken.collect()));
        weights
    }

    /// Returns whether any of `files` should have a header and has none.
    fn note_unread(&mut self, model: &Model, files: &[&Sighted], prefix: &str) -> bool {
        let should_have = |file: &Sighted| Format::of_name(&file.entry.name).is_some_and(Format::has_header);
        let unread: Vec<_> = files.iter().filter(|file| file.header().is_none() && should_have(file)).collect();
        for file in &unread {
            match model.index.as_ref().and_then(|index| index.shards.get(&file.entry.name)) {
                Some(names) => {
                    self.hidden.modules.extend(names.iter().map(|name| format!("{prefix}{}", family::module(name))))
                }
                None => self.hidden.anything = true,
            }
        }
        !unread.is_empty()
    }

    async fn of_model(
        &mut self,
        source: &dyn Source,
        subject: &Subject,
        files: &[&Sighted],
        assumptions: Assumptions,
    ) -> Vec<Weight> {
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
        let stored: Vec<Stored> = stored.collect();
        let Some(first) = stored.iter().find(|stored| may_hold_codes(stored) && !stored.file.ends_with(".npy")) else {
            let mut weights = Vec::with_capacity(stored.len());
            for some in stored.chunks(16_384) {
                weights.extend(some.iter().map(|stored| plain(stored, assumptions)));
                source.breathe().await;
            }
            return weights;
        };
        let folder = first.at.parent();
        let (config, data) =
            futures::join!(Config::read(source, &folder, |at| subject.may_have(at)), shapes(source, &stored));
        let config = config.unwrap_or_else(|error| {
            self.findings.push(Finding::warning(Code::UnknownPacking, format!("{error}; formats are told without it")));
            Config::default()
        });
        // Sizes are computed with from here on, so absurd ones are kept out.
        let (stored, absurd): (Vec<Stored>, Vec<Stored>) =
            stored.into_iter().partition(|stored| stored.damage != Some(MISFIT) && stored.bytes() > 0);
        source.breathe().await;
        let by_name = stored.iter().enumerate().map(|(n, stored)| (stored.tensor.name.as_str(), n)).collect();
        let assumptions = Assumptions {
            is_complete: assumptions.is_complete && absurd.iter().all(|stored| stored.damage.is_none()),
            ..assumptions
        };
        source.breathe().await;
        let mut weights = group(source, &Context { stored, by_name, config, data }, assumptions).await;
        weights.extend(absurd.iter().map(|stored| plain(stored, assumptions)));
        weights
    }

    /// The weight called `name`, that has a stored tensor of that name, or whose module or npy file it names.
    pub(crate) fn find(&self, name: &str) -> Result<&Weight, String> {
        let by = |is_it: &dyn Fn(&Weight) -> bool| self.all.iter().find(|weight| is_it(weight));
        let found = by(&|weight| weight.name == name).or_else(|| {
            by(&|weight| {
                weight.stored.iter().any(|stored| stored == name)
                    || name.strip_suffix(".npy") == Some(&weight.name)
                    || weight.name.strip_suffix(".weight") == Some(name)
            })
        });
        let within: Vec<&Weight> =
            self.all.iter().filter(|weight| found.is_none() && weight.name.contains(name)).collect();
        let is_qualified =
            |weight: &&&Weight| weight.name.strip_suffix(name).is_some_and(|before| before.ends_with([':', '/']));
        match (found, &within.iter().filter(is_qualified).collect::<Vec<_>>()[..]) {
            (Some(weight), _) | (None, &[&weight]) => Ok(weight),
            _ if self.hidden.may_hold(name) => Err(format!("no tensor {name} is in the shards that could be read")),
            _ if within.is_empty() => Err(format!("there is no tensor {name}; `peek` lists them")),
            _ => Err(format!(
                "there is no tensor {name}; like it are {}",
                human::some(&within.iter().map(|weight| &weight.name).collect::<Vec<_>>())
            )),
        }
    }
}

fn holds_bfloat16(document: &Document) -> bool {
    matches!(&document.manifest.detail, Detail::Cache(cache) if cache.holds_bfloat16())
}

/// The files of a folder that a cache manifest among them calls bfloat16.
async fn bfloat16_shards(source: &dyn Source, subject: &Subject, survey: &Survey) -> HashSet<String> {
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

/// A model's folder, and its own name too if it is not the main one of several there.
fn prefix(file: &Sighted, models: &[String]) -> String {
    let name = unsharded(&file.entry.name);
    let (folder, base) = split_name(&name);
    let is_main = base.strip_suffix(".safetensors").is_some_and(|stem| MAIN_MODELS.contains(&stem));
    let has_neighbours = || models.iter().any(|other| *other != name && split_name(other).0 == folder);
    match models.len() {
        ..=1 => String::new(),
        _ if is_main || base.ends_with(".npy") || !has_neighbours() => folder.to_owned(),
        _ => format!("{name}:"),
    }
}

const MISFIT: &str = "its shape disagrees with its bytes";

fn damage(tensor: &Tensor, header: &Header, file_size: Option<u64>) -> Option<&'static str> {
    let block = header::dtype_bits(&tensor.dtype).map(|bits| (8, bits)).or_else(|| header::gguf_block(&tensor.dtype));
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

/// The data of the tensors that hold shapes, by name.
async fn shapes(source: &dyn Source, stored: &[Stored<'_>]) -> HashMap<String, bytes::Bytes> {
    let wanted: Vec<&Stored> = stored
        .iter()
        .filter(|stored| formats::holds_shape(&stored.name) && stored.damage.is_none() && stored.bytes() < SMALL)
        .collect();
    let runs = wanted.chunk_by(|a, b| Arc::ptr_eq(a.at, b.at) && (a.end..a.end + SMALL).contains(&b.start));
    let read = async |run: &[&Stored]| {
        let (first, last) = (run[0].part(), run[run.len() - 1].part());
        let bytes = source.read(&first.at, first.offset..last.offset + last.bytes).await.ok()?;
        let own = |stored: &&Stored| {
            (
                stored.name.clone(),
                bytes.slice((stored.start - run[0].start) as usize..(stored.end - run[0].start) as usize),
            )
        };
        Some(run.iter().map(own).collect::<Vec<_>>())
    };
    let read: Vec<_> = futures::stream::iter(runs).map(read).buffer_unordered(32).collect().await;
    read.into_iter().flatten().flatten().collect()
}
