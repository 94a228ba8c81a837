//! The released entry points give what their successors give.

use std::slice::from_ref;

use futures::executor::block_on;

use super::support::*;
use crate::check::{Adapter, DiffPlan, Extent, MergePlan, Opened, PeekReport, Report, ScanPlan, Sides};
use crate::checkpoint::{Input, Placement};
use crate::quant::Fetcher;
use crate::source::Location;
use crate::values::{Address, Compare, Difference, PreviewRequest, Stats, Subjects};
use crate::verdict::Status;

fn input(path: &str) -> Input {
    Input::At(Location::Dropped(path.to_owned()))
}

fn sides(files: &Files) -> Sides {
    block_on(Sides::open(&files.source(), &input("a"), &input("b"), &Placement::default(), |_, _, _| ())).unwrap()
}

fn run(files: &Files, units: &[Compare]) -> Vec<Result<Difference, String>> {
    let source = files.source();
    units.iter().map(|unit| Ok(block_on(unit.run(&mut Fetcher::new(&source), |_| true)).unwrap())).collect()
}

#[test]
fn the_old_diff_compares_transposed_experts_and_finds_a_new_nan() {
    let turned: Vec<f32> = (0..24).map(|n| values(24, 1)[n / 12 * 12 + n % 3 * 4 + n % 12 / 3]).collect();
    let other = [floats("experts.up", &[2, 4, 3], &turned), floats("new.w", &[2], &[1.0, f32::NAN])];
    let files = Files::default().with_model("a", &[weight("experts.up", &[2, 3, 4], 1)]).with_model("b", &other);
    let sides = sides(&files);
    let plan = DiffPlan::new(&sides, Extent::Full);
    for patterns in [&[][..], &["new"]] {
        let owned: Vec<String> = patterns.iter().map(|&pattern| pattern.to_owned()).collect();
        let old = plan.report(&run(&files, plan.units()), &owned, String::new());
        assert_eq!((old.counts.identical, old.status), (1, Status::Failed));
        assert_eq!(Report::Diff(old), files.diff(patterns).into());
    }
}

#[test]
fn the_old_merge_check_multiplies_transposed_factors() {
    let base = weight("q.weight", &[3, 2], 0);
    let files = Files::default()
        .with_model("a", from_ref(&base))
        .with_model("b", &[plus_one(&base)])
        .with_adapter(&["q"], [2, 3]);
    let (sides, adapter) =
        (sides(&files), block_on(Adapter::read(&files.source(), &Location::Dropped("lora".into()))).unwrap());
    let plan = MergePlan::new(&sides, &adapter);
    let old = plan.report(&run(&files, plan.units()), String::new());
    assert_eq!(old.status, Status::Passed);
    assert_eq!(Report::CheckMerge(old), files.check_merge().into());
}

#[test]
fn the_old_scan_peek_and_preview_work_and_never_pass_an_unread_file() {
    let files = Files::default().with_model("m", &fp8_module("q", 1.0)).with("m/projector.bin", pytorch_file(""));
    let source = files.source();
    let opened = block_on(Opened::read(&source, &input("m"), &Placement::default(), |_, _, _| ())).unwrap();
    let peek = PeekReport::new(&opened);
    assert_eq!((peek.status, peek.parameters, peek.file_table().rows.len()), (Status::Incomplete, Some(4), 2));

    let (plan, fetcher) = (ScanPlan::new(&opened), &mut Fetcher::new(&source));
    let mut results = Vec::new();
    for unit in &plan.units {
        let mut stats = Stats::default();
        stats.add_tile(&block_on(fetcher.tile(&unit.recipe, unit.window.clone())).unwrap());
        results.push(Ok(stats));
    }
    assert_eq!(Report::Scan(plan.report(&results, "cpu".to_owned(), String::new())), files.scan("m").into());

    let of = Address { source: input("m"), placement: Placement::default(), tensor: "q".to_owned() };
    let request = PreviewRequest { of, minus: None, slice: None, rows: None, columns: None, pixels: None };
    let subjects = Subjects::new(&request, &opened, None).unwrap();
    let reduction = block_on(subjects.reduce(fetcher)).unwrap();
    let preview = block_on(subjects.finish(fetcher, reduction, "cpu")).unwrap();
    assert_eq!((preview.picture.values, preview.scale_map.unwrap().values), (vec![0.5, 1.0, -0.5, 1.5], vec![0.5]));
}
