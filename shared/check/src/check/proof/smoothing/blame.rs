//! Which weights of a smoothed layer are wrong. A fault is put on as few as will explain it.

use foldhash::HashMap;

use super::FirstLook;
use super::wiring::{Circuit, Link, Member};
use crate::check::causes::intent;
use crate::check::proof::method::Method;
use crate::check::proof::standard::judge_losses;
use crate::check::proof::{Flaw, Ruling, Standard};
use crate::quant::Fetcher;
use crate::report::Proof;
use crate::values::Comparison;

const TOOK_FACTORS: &str = "with the factors of its norm";
const GAVE_FACTORS: &str = "its factors cancel in the weights that read it";
const LINKED: &str = "with factors that cancel";
const BESIDE_A_FAULT: &str = "its factors cannot be shown to cancel, as a weight that shares them is not right";
const MOVED_AFTER: &str = "it may have been rescaled and then calibrated, which hides its factors";

pub struct Blamer<'r, 'm, 'a> {
    pub circuit: &'r Circuit<'m, 'a>,
    pub first: &'r FirstLook<'r, 'm, 'a>,
    /// What the second comparison found, for the rows that had one.
    pub found: HashMap<usize, Comparison>,
}

impl Blamer<'_, '_, '_> {
    /// A ruling for each member of the circuit, by the position of its row.
    pub async fn judge(&self, fetcher: &mut Fetcher<'_>) -> HashMap<usize, Ruling> {
        let circuit = self.circuit;
        let mut rulings: HashMap<usize, Ruling> =
            circuit.members().map(|member| (member.row, self.without_free_factors(member))).collect();
        for link in circuit.links.iter().filter(|link| self.found.contains_key(&link.reader.row)) {
            self.judge_link(link, &mut rulings);
        }

        let norm = circuit.norm;
        let proofs: Vec<Option<Proof>> = circuit.readers.iter().map(|reader| rulings[&reader.row].proof()).collect();
        if proofs.iter().all(Option::is_none) && self.readers_share_other_factors(fetcher).await {
            let words = "the weights that read it have taken other factors than it gave up, so they do not cancel";
            rulings.insert(norm.row, Ruling::Wrong(Flaw::Unbalanced(words.to_owned())));
            rulings.extend(circuit.readers.iter().map(|reader| (reader.row, beside_a_fault())));
        } else if !self.first.is_right(norm) {
            let weakest = proofs.into_iter().try_fold(Proof::Rounded, |weakest, proof| Some(weakest.max(proof?)));
            let ruling = weakest.map_or_else(beside_a_fault, |proof| Ruling::Right(proof, Some(GAVE_FACTORS)));
            rulings.insert(norm.row, ruling);
        }
        rulings
    }

    fn standard(&self, member: Member) -> Standard {
        Standard::new(member.both, self.first.vouched)
    }

    /// The ruling if it has taken the factors of the norm where it should, and no others.
    fn without_free_factors(&self, member: Member) -> Ruling {
        let Circuit { norm, norm_bias, readers, .. } = self.circuit;
        let follows_norm =
            !self.first.is_right(*norm) && readers.iter().chain(norm_bias).any(|it| it.row == member.row);
        let Some(found) = self.found.get(&member.row).filter(|_| follows_norm) else {
            return self.first.rulings[member.row].clone().unwrap_or(Ruling::Wrong(Flaw::TooFar));
        };
        match self.standard(member).judge(found) {
            Ruling::Right(proof, _) => Ruling::Right(proof.max(Proof::Rounded), Some(TOOK_FACTORS)),
            Ruling::Wrong(_) if self.first.is_right(member) => {
                let words = format!("it has not taken the factors that {} gave up", norm.tensor().name());
                Ruling::Wrong(Flaw::Unbalanced(words))
            }
            ruling => ruling,
        }
    }

    fn judge_link(&self, link: &Link, rulings: &mut HashMap<usize, Ruling>) {
        let not_right: Vec<Member> = link.members().filter(|member| !rulings[&member.row].is_right()).collect();
        if not_right.is_empty() {
            return;
        }
        if self.standard(link.reader).method != Method::Nearest && !self.cancels(link) {
            return self.excuse_calibrated(link, &not_right, rulings);
        }
        let unexplained: Vec<Member> = link.members().filter(|&member| !self.has_factors(member)).collect();
        if unexplained.is_empty() && self.cancels(link) {
            rulings.extend(link.members().map(|member| (member.row, Ruling::Right(Proof::Rounded, Some(LINKED)))));
        } else if unexplained.is_empty() {
            let (writer, reader) = (link.writer.tensor().name(), link.reader.tensor().name());
            let words = format!("the factors on the rows of {writer} and on the columns of {reader} do not cancel");
            let is_damaged = |ruling: &Ruling| matches!(ruling, Ruling::Wrong(Flaw::Damage(_)));
            for member in not_right {
                if !is_damaged(&rulings[&member.row]) {
                    rulings.insert(member.row, Ruling::Wrong(Flaw::Unbalanced(words.clone())));
                }
            }
        } else if unexplained.len() < not_right.len() {
            rulings.extend(not_right.iter().map(|member| (member.row, beside_a_fault())));
            for member in unexplained {
                let words = "no factor for each channel explains its codes; it is damaged, or made from other weights";
                let ruling = self.losses(member).unwrap_or(Ruling::Wrong(Flaw::Unbalanced(words.to_owned())));
                rulings.insert(member.row, ruling);
            }
        }
    }

    /// The ranges of factors need rounding to nearest. Without that, a link that may have been rescaled is not judged.
    fn excuse_calibrated(&self, link: &Link, not_right: &[Member], rulings: &mut HashMap<usize, Ruling>) {
        let is_declared = link.reader.both.other.tensor.config().is_some_and(|it| it.has_modifier("AWQModifier"));
        let others_are_right = self.circuit.readers.iter().any(|reader| rulings[&reader.row].is_right());
        let both_changed = [link.writer, link.reader].iter().all(|member| !rulings[&member.row].is_right());
        if is_declared || both_changed && others_are_right {
            for &member in not_right {
                rulings.insert(member.row, self.losses(member).unwrap_or(Ruling::Unproved(MOVED_AFTER.to_owned())));
            }
        }
    }

    fn losses(&self, member: Member) -> Option<Ruling> {
        let found = self.found.get(&member.row)?;
        judge_losses(found, found.levels.as_deref()?)
    }

    /// The least and the most factor of each of its channels.
    fn ranges(&self, member: Member) -> Vec<[f64; 2]> {
        let levels = self.found.get(&member.row).and_then(|found| found.levels.as_ref());
        levels.map(|levels| levels.factors.iter().map(|range| range.map(f64::from)).collect()).unwrap_or_default()
    }

    /// Whether some factor for each channel explains all its values.
    fn has_factors(&self, member: Member) -> bool {
        let ranges = self.ranges(member);
        self.losses(member).is_none() && !ranges.is_empty() && ranges.iter().all(|[least, most]| least <= most)
    }

    fn cancels(&self, link: &Link) -> bool {
        if !link.members().all(|member| self.has_factors(member)) {
            return false;
        }
        let mut of_rows = self.ranges(link.writer);
        for ([least, most], of_bias) in of_rows.iter_mut().zip(link.bias.map(|it| self.ranges(it)).unwrap_or_default())
        {
            *least = least.max(of_bias[0]);
            *most = most.min(of_bias[1]);
        }
        // The first rows of a fused weight go elsewhere, and must have kept their size.
        let of_columns = self.ranges(link.reader);
        let kept = std::iter::repeat_n([1.0; 2], of_rows.len().saturating_sub(of_columns.len()));
        let can_cancel = |(row, column): (&[f64; 2], [f64; 2])| {
            row[0] <= row[1] && row[0] * column[0] <= 1.0 && row[1] * column[1] >= 1.0
        };
        of_rows.iter().zip(kept.chain(of_columns)).all(can_cancel)
    }

    /// Whether one factor for each column halves the error of the readers that have no factors on their rows.
    async fn readers_share_other_factors(&self, fetcher: &mut Fetcher<'_>) -> bool {
        let Circuit { readers, links, .. } = self.circuit;
        let is_writer = |reader: &Member| links.iter().any(|link| link.writer.row == reader.row);
        let plain_readers: Vec<&Member> = readers.iter().filter(|reader| !is_writer(reader)).take(2).collect();
        for reader in &plain_readers {
            let found = self.found.get(&reader.row).or(self.first.rows[reader.row].found());
            let error = found.and_then(|found| found.difference.relative_error());
            let left = intent::error_after_column_factors(fetcher, reader.both).await;
            if !error.zip(left).is_some_and(|(error, left)| left < error / 2.0) {
                return false;
            }
        }
        !plain_readers.is_empty()
    }
}

fn beside_a_fault() -> Ruling {
    Ruling::Unproved(BESIDE_A_FAULT.to_owned())
}
