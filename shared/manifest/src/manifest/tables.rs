//! A manifest as tables.

use super::{Claim, Count, CountKind, Detail, Manifest, Merge, Role};
use crate::human;
use crate::table::{Cell, Table, Tone};

impl Manifest {
    pub fn fact_table(&self) -> Table {
        Table::new(
            ["field", "value"],
            self.facts.iter().map(|(field, value)| [Cell::of_name(field), Cell::of_text(value)]),
        )
    }

    /// How each field was understood.
    pub fn column_table(&self) -> Table {
        let rows = self.columns.iter().map(|column| [Cell::of_name(&column.field), Cell::of_text(&column.meaning)]);
        Table::new(["field", "understood as"], rows)
    }

    pub fn total_table(&self) -> Table {
        let rows = self.totals.iter().map(|total| {
            let verdict = match (total.agrees(), total.binding) {
                (true, _) => Cell::Verdict(Tone::Good, "agrees".to_owned()),
                (false, binding) => {
                    Cell::Verdict(if binding { Tone::Bad } else { Tone::Doubtful }, "differs".to_owned())
                }
            };
            [
                Cell::of_name(&total.field),
                Cell::Number(total.declared),
                Cell::Number(total.actual),
                verdict,
                Cell::of_text(&total.basis),
            ]
        });
        Table::new(["total", "declared", "found", "verdict", "found from"], rows)
    }

    pub fn file_table(&self) -> Table {
        match &self.detail {
            Detail::Merge(merge) => merge.table(),
            _ => self.claim_table(self.files.iter().map(|claim| (claim, Cell::Empty))),
        }
    }

    /// A row for each of `claims`, which ends in its status.
    pub fn claim_table<'a>(&self, claims: impl Iterator<Item = (&'a Claim, Cell)>) -> Table {
        let counted = self.files.iter().find_map(|claim| claim.count).map_or("tensor", |count| count.kind.noun());
        let rows = claims.map(|(claim, status)| {
            let indexed = match &self.detail {
                Detail::Index(index) => index.shards.get(claim.label()).map(|tensors| tensors.len() as u64),
                _ => None,
            };
            let role = match claim.role {
                Role::Shard => None,
                Role::Companion => Some("beside the shards"),
                Role::Pinned => Some("pinned input"),
                Role::Folder => Some("folder"),
            };
            [
                Cell::of_name(claim.label()),
                claim.count.map(|count| count.value).or(indexed).map(Cell::Number).into(),
                claim.size.map(Cell::Bytes).into(),
                claim.digests.first().map(|digest| Cell::Digest(digest.value.clone())).into(),
                claim.digests.first().map(|digest| Cell::Text(digest.label())).into(),
                role.map(Cell::of_text).into(),
                status,
            ]
        });
        Table::new(["file", &format!("{counted}s"), "size", "digest", "algorithm", "role", "status"], rows)
    }

    /// Its headline numbers.
    pub fn figures(&self) -> Vec<(&'static str, String)> {
        let of_role = |role| self.files.iter().filter(|claim| claim.role == role).count() as u64;
        let counted = self
            .files
            .iter()
            .filter_map(|claim| claim.count)
            .reduce(|sum, count| Count { value: sum.value.saturating_add(count.value), ..sum });
        let mut figures = vec![(
            if matches!(self.detail, Detail::None) { "Files" } else { "Shards" },
            human::number(of_role(Role::Shard)),
        )];
        figures.extend(counted.map(|Count { kind, value }| {
            (
                if kind == CountKind::Keys {
                    "Keys"
                } else if kind == CountKind::Rows {
                    "Rows"
                } else {
                    "Tokens"
                },
                human::number(value),
            )
        }));
        figures.extend(self.listed_bytes().map(|bytes| ("Listed size", exact_size(bytes))));
        match &self.detail {
            Detail::Conversion(conversion) => {
                figures.extend(conversion.global_scale.map(|scale| ("Global scale", scale.to_string())))
            }
            Detail::Cache(cache) => {
                figures.push(("Pinned inputs", human::number(of_role(Role::Pinned))));
                figures.extend(cache.dtype.clone().map(|dtype| ("Values", dtype)));
            }
            Detail::Merge(merge) => figures.extend(merge.sizes().into_iter().flat_map(|(base, out)| {
                let gap = format!("{}{}", if out < base { "−" } else { "+" }, exact_size(base.abs_diff(out)));
                [("Base", exact_size(base)), ("Output", exact_size(out)), ("Difference", gap)]
            })),
            Detail::Index(index) => figures.push(("Tensors", human::number(index.tensor_count as u64))),
            Detail::None => {}
        }
        figures
    }

    /// What the family's own fields add up to, a sentence each.
    pub fn remarks(&self) -> Vec<String> {
        match &self.detail {
            Detail::Conversion(conversion) => conversion.scale_range().into_iter().collect(),
            Detail::Cache(cache) => cache.arithmetic(),
            Detail::Merge(merge) => merge
                .sizes()
                .into_iter()
                .map(|(base, out)| {
                    format!("the base has {}, and the output {}", human::count(base, "byte"), human::number(out))
                })
                .collect(),
            Detail::Index(_) | Detail::None => Vec::new(),
        }
    }
}

/// `3.8 GB (3,767,481,688 bytes)`. People check a total against `ls` or `du`, so it is given whole.
fn exact_size(bytes: u64) -> String {
    let exact = human::count(bytes, "byte");
    if bytes < 1000 { exact } else { format!("{} ({exact})", human::bytes(bytes)) }
}

impl Merge {
    fn table(&self) -> Table {
        let rows = self.shards.iter().map(|shard| {
            let word = |equal| Cell::Verdict(Tone::Neutral, if equal { "equal" } else { "differs" }.to_owned());
            let [head, mid, tail] = shard.equal.all().map(|equal| equal.map(word).into());
            let out = if shard.out_missing {
                Cell::Verdict(Tone::Doubtful, "absent".to_owned())
            } else {
                shard.size_out.map(Cell::Bytes).into()
            };
            [Cell::of_name(&shard.name), shard.size_base.map(Cell::Bytes).into(), out, head, mid, tail]
        });
        Table::new(["shard", "base", "output", "head", "mid", "tail"], rows)
    }
}
