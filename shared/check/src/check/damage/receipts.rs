//! A source's tensors against the receipts that come with it.

use foldhash::HashSet;

use super::Damage;
use super::files::Fates;
use crate::checkpoint::Document;
use crate::model::Checkpoint;
use crate::receipt::{ModelDigests, Receipt, TensorDigest};
use crate::source::{Source, split_name};
use crate::verdict::{self, Finding};

/// How the `found` models of `checkpoint` contradict the receipt that was opened, or those in the opened folder.
pub async fn check_receipts(source: &dyn Source, checkpoint: &Checkpoint, found: &[ModelDigests]) -> Vec<Finding> {
    let expected = &checkpoint.expected;
    let mut damage = Damage::default();
    // An opened receipt that contradicts itself has its finding already.
    if let Some(Ok(receipt)) = expected.document().and_then(Document::receipt) {
        compare(&receipt, checkpoint, found, &mut damage);
    }
    for name in &expected.own_manifests {
        let Some(folder) = &expected.at else { break };
        let document = Document::read(source, &folder.join(name)).await.map_err(|error| error.message);
        match document.and_then(|document| document.receipt().transpose()) {
            Ok(Some(receipt)) => compare(&in_folder(receipt, split_name(name).0), checkpoint, found, &mut damage),
            Ok(None) => {}
            Err(why) => damage.findings.push(Finding::unusable(why).about(name)),
        }
    }
    verdict::fold_tensors(damage.findings)
}

/// `receipt` lies in `folder`, which is empty or ends in a slash. This gives its files their names in the whole source.
fn in_folder(mut receipt: Receipt, folder: &str) -> Receipt {
    for model in &mut receipt.models {
        model.name.insert_str(0, folder);
        model.tensors.iter_mut().flat_map(|tensor| &mut tensor.files).for_each(|file| file.insert_str(0, folder));
    }
    receipt
}

fn compare(receipt: &Receipt, checkpoint: &Checkpoint, found: &[ModelDigests], damage: &mut Damage) {
    for listed in &receipt.models {
        let files: HashSet<&str> = listed.files().into_iter().collect();
        let fates = Fates::from_survey(&checkpoint.survey, &files);
        // Without their index, as when a receipt is opened, the shards of one model may each count as a model.
        let mut now: Vec<&ModelDigests> =
            found.iter().filter(|model| model.files().iter().any(|file| files.contains(file))).collect();
        if now.is_empty() {
            now.extend(fates.successor(listed, found));
        }
        // What was not read whole has its findings already, and proves nothing.
        if now.iter().all(|model| model.fingerprint.is_some()) {
            let tensors: Vec<TensorDigest> = now.iter().flat_map(|model| model.tensors.clone()).collect();
            damage.add_tensors(listed, &tensors, &fates);
        }
    }
}
