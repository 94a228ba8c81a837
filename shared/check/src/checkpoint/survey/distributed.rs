//! Reads the `.distcp` files of each distributed checkpoint as its `.metadata` says.

use futures::StreamExt;

use super::archives::Listed;
use crate::checkpoint::{Content, Entry, ExpectedFiles, FileLookup, Survey};
use crate::container::distributed::{Plan, is_data, read_items};
use crate::container::{Listing, Stop};
use crate::limits;

use crate::source::{Fault, Location, Source, read_all, split_name};
use crate::verdict::{Code, Finding, Status};

const METADATA: &str = ".metadata";
const AT_ONCE: usize = 4;

pub async fn list_all(source: &dyn Source, expected: &ExpectedFiles, survey: &mut Survey) {
    let first_found = |files: Vec<&FileLookup>| {
        files.iter().find_map(|file| Some((file.entry.clone(), file.sighting.as_ref().ok()?.at.parent())))
    };
    let models = survey.by_model(expected).into_iter().filter(|(_, files)| is_data(&files[0].entry.name));
    let saves: Vec<(Entry, Location)> = models.filter_map(|(_, files)| first_found(files)).collect();
    for (first, at) in saves {
        let save = Save { folder: split_name(&first.name).0, at, first: &first };
        match save.read_plan(source, expected).await {
            Ok(plan) => {
                if expected.content == Content::Folder {
                    save.add_lost_files(&plan, survey);
                }
                save.read_files(source, &plan, survey).await;
            }
            Err((name, fault)) => save.add_fault(&name, *fault, survey),
        }
    }
}

/// One distributed checkpoint.
struct Save<'a> {
    /// What the names of its files start with.
    folder: &'a str,
    at: Location,
    first: &'a Entry,
}

impl Save<'_> {
    /// The error has the name of the metadata file at fault.
    async fn read_plan(&self, source: &dyn Source, expected: &ExpectedFiles) -> Result<Plan, (String, Box<Finding>)> {
        let beside = expected.entries.iter().map(|entry| split_name(&entry.name)).filter(|name| name.0 == self.folder);
        let mut names: Vec<&str> = beside.map(|name| name.1).filter(|name| name.ends_with(METADATA)).collect();
        // A save without collectives has a `__RANK.metadata` for each rank instead.
        if names.is_empty() || names.contains(&METADATA) {
            names = vec![METADATA];
        }
        let mut plan = Plan::default();
        for name in names {
            let added = match read_all(source, &self.at.join(name), limits::PLAN_BYTES).await {
                Ok(bytes) => plan.add(&bytes),
                Err(error) if error.fault == Fault::Missing => {
                    let message = "not found; PyTorch writes it last, so the save did not finish, or the copy left \
                                   out hidden files";
                    Err(Stop(Finding::error(Code::MissingFile, message).into()))
                }
                Err(error) => Err(error.into()),
            };
            added.map_err(|Stop(fault)| (name.to_owned(), fault))?;
        }
        Ok(plan)
    }

    fn add_lost_files(&self, plan: &Plan, survey: &mut Survey) {
        let names = survey.files.iter().filter_map(|file| file.entry.name.strip_prefix(self.folder));
        let known: foldhash::HashSet<&str> = names.collect();
        let lost: Vec<&String> = plan.items_by_file.keys().filter(|name| !known.contains(name.as_str())).collect();
        for name in lost {
            let message = "not found, but .metadata needs it, so a rank's part is lost; copy it again";
            survey.files.push(self.unusable_file(name, Finding::error(Code::MissingFile, message)));
        }
    }

    fn add_fault(&self, name: &str, fault: Finding, survey: &mut Survey) {
        let listed = survey.files.iter_mut().find(|file| file.entry.name.strip_prefix(self.folder) == Some(name));
        match listed.map(|file| &mut file.sighting) {
            Some(Ok(found)) => found.inspection.findings.push(fault),
            Some(Err(_)) => {}
            None => survey.files.push(self.unusable_file(name, fault)),
        }
    }

    fn unusable_file(&self, name: &str, fault: Finding) -> FileLookup {
        FileLookup::unusable(format!("{}{name}", self.folder), self.first.model, fault)
    }

    async fn read_files(&self, source: &dyn Source, plan: &Plan, survey: &mut Survey) {
        let mut own: Vec<(usize, &FileLookup)> = survey.files.iter().enumerate().collect();
        own.retain(|(_, file)| file.entry.model == self.first.model && can_be_listed(file));
        // The metadata is no weights file, so the first of those answers for its imports.
        let first = own.first().map(|(position, _)| *position);
        let list = async |(position, file)| (position, list(source, plan, file, Some(position) == first).await);
        for (position, listed) in futures::stream::iter(own).map(list).buffered(AT_ONCE).collect::<Vec<_>>().await {
            survey.add_listed(position, listed);
        }
    }
}

/// A first look that is incomplete means that the server gives no size or no ranges.
fn can_be_listed(file: &FileLookup) -> bool {
    file.inspection().is_some_and(|found| Status::allowed_by(&found.findings) != Status::Incomplete)
}

async fn list(source: &dyn Source, plan: &Plan, file: &FileLookup, answers_for_imports: bool) -> Option<Listed> {
    let found = file.sighting.as_ref().ok()?;
    let size = found.inspection.size?;
    let items = plan.items_by_file.get(split_name(&file.entry.name).1).map_or(&[][..], Vec::as_slice);
    let (mut draft, cost) = read_items(source, &found.at, size, items).await;
    if items.is_empty() && size > 0 {
        let message = ".metadata lists nothing in it; delete what is left of an earlier save";
        draft.findings.push(Finding::warning(Code::StaleIndex, message));
    }
    if answers_for_imports {
        draft.unusual_imports.extend(plan.unusual_imports.iter().cloned());
    }
    source.yield_now().await;
    let (listing, findings) = draft.finish();
    let archives = Some(items.iter().map(|item| item.bytes.clone()).collect());
    Some(Listed { listing: Some(Listing { archives, ..listing }), findings, cost })
}
