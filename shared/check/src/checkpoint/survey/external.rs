//! The files in which ONNX models keep their larger tensors. Those have no header, and only the graph names them.

use std::sync::Arc;

use futures::StreamExt;

use super::{AT_ONCE, FileLookup, Survey};
use crate::checkpoint::{Entry, IfAbsent};
use crate::container::{Holds, Listing, StoredTensor};
use crate::human;
use crate::manifest::Claim;
use crate::source::{Source, split_name};
use crate::verdict::{Code, Finding, Status};

/// Makes each such file part of the model that names it, and lists its tensors.
pub async fn add_all(source: &dyn Source, survey: &mut Survey) {
    let with_graph = |file: &&FileLookup| file.header().is_some_and(|listing| listing.graph.is_some());
    let models: Vec<FileLookup> = survey.files.iter().filter(with_graph).cloned().collect();
    for model in models {
        let (Ok(found), Some(graph)) = (&model.sighting, model.header().and_then(|it| it.graph.as_ref())) else {
            continue;
        };
        let look = async |(location, tensors): (&String, &Vec<StoredTensor>)| {
            let name = format!("{}{location}", split_name(&model.entry.name).0);
            let why = format!("not found, but {} keeps its weights there; copy the two together", model.entry.name);
            let places = vec![found.at.parent().join(location)];
            let claim = survey.files.iter().find(|file| file.entry.name == name).map(|file| file.entry.claim.clone());
            let entry = Entry::new(&name, claim.unwrap_or_else(|| Claim::named(&name)), places, IfAbsent::Fail(why));
            let mut file = FileLookup::look(source, &Entry { model: model.entry.model, ..entry }, None).await;
            list(&mut file, tensors.clone());
            file
        };
        let data: Vec<FileLookup> = futures::stream::iter(&graph.external).map(look).buffered(AT_ONCE).collect().await;
        // Several models may share one file.
        let names: foldhash::HashSet<&str> = data.iter().map(|file| file.entry.name.as_str()).collect();
        survey.files.retain(|file| file.header().is_some() || !names.contains(&*file.entry.name));
        survey.files.extend(data);
    }
}

fn list(file: &mut FileLookup, mut tensors: Vec<StoredTensor>) {
    let Ok(found) = &mut file.sighting else { return };
    let inspection = &mut found.inspection;
    if Status::allowed_by(&inspection.findings) != Status::Passed {
        return;
    }
    tensors.sort_by_key(|tensor| tensor.start);
    let size = inspection.size.unwrap_or(u64::MAX);
    let cut: Vec<&StoredTensor> = tensors.iter().filter(|tensor| tensor.end > size).collect();
    if let Some(needed) = cut.iter().map(|tensor| tensor.end).max() {
        let message = format!(
            "it has {} where the graph needs {}, which cuts {}; download or copy it again",
            human::count(size, "byte"),
            human::number(needed),
            human::count(cut.len(), "tensor"),
        );
        inspection.findings.push(Finding::error(Code::Truncated, message).on_tensor(&cut[0].name));
    }
    inspection.header = Some(Arc::new(Listing { tensors, holds: Holds::Graph, ..Listing::default() }));
}
