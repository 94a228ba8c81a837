//! What a data cache is: its rows and its shards.

use super::{FormatShare, ModelProfile, Totals};
use crate::human;
use crate::model::DataCache;

pub(super) fn profile(cache: &DataCache) -> ModelProfile {
    let shards = &cache.shards;
    let rows = || shards.iter().map(|shard| shard.shape[0]);
    let of_each = match (rows().min().unwrap_or(0), rows().max().unwrap_or(0)) {
        (fewest, most) if fewest == most => human::count(most, "row"),
        (fewest, most) => format!("{} to {}", human::number(fewest), human::count(most, "row")),
    };
    let facts = [
        ("Rows", human::number(cache.rows())),
        ("Each row", format!("{} {}", shards[0].format, human::shape(cache.row_shape()))),
        ("Shards", format!("{}, of {of_each} each", human::number(shards.len() as u64))),
    ];
    let formats = FormatShare::all(shards.iter().map(|shard| (&*shard.weight().format, shard.parameters, shard.bytes)));
    let (count, bytes) = (shards.len() as u64, formats.iter().map(|share| share.bytes).sum());
    ModelProfile {
        name: cache.name.clone(),
        architecture: Some("data cache".to_owned()),
        facts: facts.map(|(label, value)| (label.to_owned(), value)).into(),
        basis: "the arrays' names and shapes".to_owned(),
        totals: Totals { files: count, tensors: count, parameters: None, bytes, formats },
        is_partial: false,
    }
}
