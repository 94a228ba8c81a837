//! What `diff`, `check-conversion` and `check-merge` share: two checkpoints, their comparisons, and a row for each weight.

mod activation_scales;
mod by_values;
mod computed;
mod configs;
mod families;
mod files;
mod gguf_settings;
mod other_files;
mod planner;
mod rank_copies;
mod rows;
mod settings;
mod sizes;
mod tokenizers;

pub(super) use activation_scales::ChangedScale;
pub(super) use families::by_family;
pub(super) use planner::{Planner, Results, UnitRange};
pub(super) use rank_copies::RankCopies;
pub(super) use rows::{PairPlan, Row, Standing, new_non_finite};

use self::activation_scales::ActivationScales;
use self::computed::Computed;
use self::configs::ConfigChanges;
use self::files::{FileComparisons, FilePolicy};
use super::{header_progress, headers};
use crate::checkpoint::{Content, Input, PathMapping, Scope};
use crate::format::Format;
use crate::human;
use crate::ids::Side;
use crate::model::tokenizer::TokenizerReading;
use crate::model::{Checkpoint, ModelPart};
use crate::pairing::{self, Pair, Pairing, Rule};
use crate::report::{Change, Counts, DiffDetails};
use crate::request::{DiffDepth, PairingOptions};
use crate::source::SourceError;
use crate::values::Comparison;
use crate::verdict::{self, CheckDepth, Code, Finding, Inventory, State, Status, Verdict};
use crate::work::Runner;

/// The two checkpoints of a comparison.
pub struct CheckpointPair {
    pub base: Checkpoint,
    pub other: Checkpoint,
    /// What the user asks of the pairing.
    options: PairingOptions,
    /// About the files beside the weights.
    findings: Vec<Finding>,
    /// Tokens that only the other side has may be meant.
    may_have_gained_tokens: bool,
}

/// What a comparison is to find out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// How two checkpoints differ. Neither is the other's fault.
    Diff,
    /// Whether the other side was rightly made from the base. What is wrong only there fails it.
    Proof,
}

impl CheckpointPair {
    /// The root of `mapping` is the base's.
    pub async fn open(
        runner: &impl Runner,
        [base, other]: [&Input; 2],
        mapping: &PathMapping,
        options: &PairingOptions,
    ) -> Result<Self, SourceError> {
        let source = runner.source();
        let without_root = mapping.without_root();
        let (mut base, mut other) = futures::try_join!(
            Checkpoint::open(source, base, mapping, Scope::Models, header_progress(runner)),
            Checkpoint::open(source, other, &without_root, Scope::Models, header_progress(runner))
        )?;
        if [&base, &other].into_iter().any(has_own_tokenizer) {
            futures::join!(base.read_tokenizers(source), other.read_tokenizers(source));
        }
        let of_naming = by_values::name_graph_weights(source, &base, &mut other, options).await;
        let sides = [&base, &other];
        let mut findings = other_files::compare(source, sides).await;
        findings.extend(self_comparison(sides).into_iter().chain(of_naming));
        Ok(Self { base, other, options: options.clone(), findings, may_have_gained_tokens: false })
    }

    /// For a merge, which should have the tokenizer that was saved with its `adapter`, if one was.
    pub(super) fn expect_tokenizer_of(&mut self, adapter: &Checkpoint) {
        match adapter.tokenizer(0) {
            TokenizerReading::NotSought | TokenizerReading::Absent => self.may_have_gained_tokens = true,
            saved => self.base.tokenizers.fill(saved.clone()),
        }
    }

    pub(super) fn sides(&self) -> [&Checkpoint; 2] {
        [&self.base, &self.other]
    }
}

/// Whoever names two single files of weights does not mean the tokenizers that lie beside them.
fn has_own_tokenizer(checkpoint: &Checkpoint) -> bool {
    let is_gguf = |model: &ModelPart| model.format() == Some(Format::Gguf);
    checkpoint.expected.content == Content::Folder || checkpoint.models().iter().any(is_gguf)
}

/// A manifest without tensor digests stands for its files as they are now, and not as they were when it was written.
fn self_comparison(sides: [&Checkpoint; 2]) -> Option<Finding> {
    let has_digests = |side: &&Checkpoint| {
        side.expected.document().is_some_and(|it| it.manifest.files.iter().any(|claim| !claim.digests.is_empty()))
    };
    let manifest = sides.into_iter().find(has_digests)?;
    let [base, other] = sides.map(|side| {
        let found = side.survey.files.iter().filter_map(|file| file.sighting.as_ref().ok());
        found.map(|found| &found.at).collect::<foldhash::HashSet<_>>()
    });
    let message = format!(
        "both sides are the same files, as {} has no digests of tensors; `verify` holds the files against it, and \
         `manifest --tensors` writes a receipt that can be compared",
        manifest.name()
    );
    let are_same = base.is_subset(&other) || other.is_subset(&base);
    (are_same && !base.is_disjoint(&other)).then(|| Finding::not_checked(message))
}

/// The plan that both checks start from, and the last steps that both end with.
pub(super) struct Comparer<'a> {
    pub checkpoints: &'a CheckpointPair,
    pub pairing: Pairing<'a>,
    pub planner: Planner,
    pub activation_scales: ActivationScales,
    files: FileComparisons<'a>,
    configs: ConfigChanges,
    computed: Computed<'a>,
    rank_copies: RankCopies<'a>,
    purpose: Purpose,
}

impl<'a> Comparer<'a> {
    /// For `diff`. If anything `may_differ`, files whose tensors are not read may too.
    pub fn for_diff(checkpoints: &'a CheckpointPair, depth: DiffDepth, may_differ: bool) -> Self {
        let policy = if may_differ { FilePolicy::MayDiffer } else { FilePolicy::MustBeEqual };
        Self::new(checkpoints, Purpose::Diff, &pairing::rules_of_diff(), depth, policy)
    }

    /// For a conversion or a merge, which a library has loaded and saved again.
    pub fn for_proof(checkpoints: &'a CheckpointPair) -> Self {
        Self::new(checkpoints, Purpose::Proof, &pairing::rules_of_proof(), DiffDepth::Full, FilePolicy::MayDiffer)
    }

    fn new(
        checkpoints: &'a CheckpointPair,
        purpose: Purpose,
        rules: &[Rule],
        depth: DiffDepth,
        policy: FilePolicy,
    ) -> Self {
        let mut pairing = Pairing::new(checkpoints.sides(), &checkpoints.options, rules);
        let mut planner = Planner::new(depth);
        let files = FileComparisons::plan(checkpoints, &pairing, &mut planner, policy);
        let activation_scales = ActivationScales::plan(&pairing.pairs, &mut planner);
        let configs = ConfigChanges::plan(checkpoints, &pairing, &mut planner);
        pairing.unused_ignores.retain(|pattern| !configs.are_named_by(pattern));
        let computed = Computed::plan(&mut pairing, &checkpoints.options.ignore);
        let rank_copies = RankCopies::plan(&checkpoints.sides(), &mut planner);
        Self { checkpoints, pairing, planner, activation_scales, files, configs, computed, rank_copies, purpose }
    }

    /// Has `runner` do all that was planned. The units are then freed, before the report is made.
    pub async fn complete(&mut self, runner: &impl Runner) -> Result<Vec<Result<Comparison, String>>, SourceError> {
        let outcomes = runner.complete(&std::mem::take(&mut self.planner.units)).await?;
        if self.planner.depth != DiffDepth::Headers {
            self.computed.check(runner.source()).await;
        }
        runner.release_memory();
        Ok(outcomes)
    }

    /// Lists the files and weights of both sides.
    pub fn inventory(&self) -> Inventory<'a> {
        let mut inventory = Inventory::default();
        for (side, checkpoint) in Side::BOTH.into_iter().zip(self.checkpoints.sides()) {
            headers::list(&mut inventory, side, checkpoint);
        }
        inventory
    }

    /// Concludes a check whose `rows` are judged and explained by `findings`. `summary` puts the
    /// status and the counts in a sentence.
    pub fn finish(
        &self,
        mut inventory: Inventory<'a>,
        rows: Vec<Row<'a>>,
        mut findings: Vec<Finding>,
        results: Results,
        summary: impl FnOnce(Status, Counts, CheckDepth) -> String,
    ) -> (Verdict, DiffDetails) {
        record_weights(&mut inventory, &self.pairing, &rows);
        let of_files = self.files.record(&mut inventory, results, self.purpose);
        findings.extend(self.explain_unchecked(&rows, of_files.compared_bytes));
        findings.extend(of_files.findings);
        findings.extend(explain_pairing(&self.pairing, &rows));
        findings.extend(self.configs.findings(self.purpose, &self.checkpoints.options.ignore, results));
        findings.extend(self.computed.record(&mut inventory));
        findings.extend(self.rank_copies.findings(results));
        findings.extend(self.checkpoints.findings.iter().cloned());
        let sizes = sizes::explain(self.checkpoints, &self.pairing.pairs);
        findings.extend(sizes.as_ref().and_then(sizes::finding));

        let depth = self.depth_reached(&rows, of_files.compared_bytes);
        let verdict = inventory.finish(depth, findings);
        let tensors: Vec<_> = rows.into_iter().map(Row::into_compared).collect();
        let counts = Counts::of(&tensors);
        let details = DiffDetails {
            summary: summary(verdict.status(), counts, depth),
            base: self.checkpoints.base.name().to_owned(),
            other: self.checkpoints.other.name().to_owned(),
            adapter: None,
            depth: self.planner.depth,
            counts,
            sizes,
            tensors,
            is_plain_diff: Some(false),
            proof: None,
            delta: None,
            distance: None,
            conversion: None,
        };
        (verdict, details)
    }

    /// What was in fact read, whatever was asked for.
    fn depth_reached(&self, rows: &[Row], compared_bytes: bool) -> CheckDepth {
        let measured = || rows.iter().filter(|row| row.found().is_some_and(|found| found.difference.elements > 0));
        let compared_values = measured().any(|row| !row.is_of_bytes);
        let compared_bytes = compared_bytes || measured().next().is_some();
        if (compared_values || compared_bytes) && self.planner.depth == DiffDepth::Sample {
            CheckDepth::SampledValues
        } else if compared_values {
            CheckDepth::Values
        } else if compared_bytes {
            CheckDepth::Bytes
        } else if rows.is_empty() {
            CheckDepth::Nothing
        } else {
            CheckDepth::Headers
        }
    }

    fn explain_unchecked(&self, rows: &[Row], compared_bytes: bool) -> Vec<Finding> {
        let of_depth = self.planner.shortfall();
        let mut findings = explain_doubts(rows);
        let is_empty = rows.is_empty() && !compared_bytes;
        findings.extend(
            if is_empty { Some("neither side has tensors to compare") } else { of_depth }.map(Finding::not_checked),
        );
        findings
    }
}

/// Records the weights that have `rows`, and those that `pairing` left out.
pub(super) fn record_weights(inventory: &mut Inventory, pairing: &Pairing, rows: &[Row]) {
    for row in rows {
        row.record(inventory);
    }
    for pair in &pairing.pairs {
        if let Pair::Excluded(tensor, reason) = pair {
            inventory.record(tensor.id, State::Excluded(reason.clone()));
        }
    }
}

/// Why rows were not checked, where that is not just the depth that was asked for.
pub(super) fn explain_doubts(rows: &[Row]) -> Vec<Finding> {
    let with_own_reason = rows.iter().filter(|row| !matches!(row.standing, Standing::BeyondDepth(_)));
    let explain = |row: &Row| Some(Finding::not_checked(row.standing.doubt()?).about_tensor(&row.compared.name));
    verdict::fold_tensors(with_own_reason.filter_map(explain).collect())
}

/// Notes on the weights that were found under another name.
pub(super) fn explain_pairing(pairing: &Pairing, rows: &[Row]) -> Vec<Finding> {
    let mut findings = pairing.findings.clone();
    for pattern in &pairing.unused_ignores {
        let message = format!("{pattern:?} matches no tensor and no changed setting to ignore");
        findings.push(Finding::warning(Code::UnusedPattern, message));
    }
    for rename in &pairing.renames {
        let (old, new, names) = (rename.old, rename.new, human::count(rename.count, "name"));
        let message = format!("the prefix {old:?} became {new:?} in {names}, which are still compared");
        findings.push(Finding::note(Code::Renamed, message));
    }
    // Only a tie makes a weight that one side lacks identical.
    for row in rows.iter().filter(|row| row.partner.is_none() && row.compared.change == Change::Identical) {
        let remark = row.compared.remark.clone().unwrap_or_default();
        findings.push(Finding::note(Code::Tied, remark).about_tensor(&row.compared.name));
    }
    findings
}
