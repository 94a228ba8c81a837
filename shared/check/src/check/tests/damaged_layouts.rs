//! No damage to an ONNX graph or to a rank's pickle may end in a panic.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::pytorch_files::{fixture, zip_file};
use super::support::Files;
use crate::container::little_endian;

fn seeded() -> Config {
    Config { cases: 150, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// The members of a PyTorch file, which are stored and each followed by a descriptor.
fn members(file: &[u8]) -> Vec<(String, Vec<u8>)> {
    let number = |at: usize, width: usize| little_endian(&file[at..at + width]) as usize;
    let records = (0..file.len() - 4).filter(|&at| file[at..].starts_with(b"PK\x01\x02"));
    let member = |record: usize| {
        let (header, name) = (number(record + 42, 4), &file[record + 46..][..number(record + 28, 2)]);
        let start = header + 30 + number(header + 26, 2) + number(header + 28, 2);
        (String::from_utf8_lossy(name).into_owned(), file[start..][..number(record + 24, 4)].to_vec())
    };
    records.map(member).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_graph_gets_a_verdict(is_packed: bool, damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..12)) {
        let mut model = fixture(if is_packed { "../layouts/onnx/model_q4.onnx" } else { "../layouts/onnx/model_int8.onnx" });
        damage.iter().for_each(|(place, byte)| *place.get_mut(&mut model) = *byte);
        let report = Files::default().with("m.onnx", model).scan("m.onnx");
        prop_assert!(report.row_count() > 0 || !report.findings().is_empty());
    }

    #[test]
    fn a_damaged_rank_gets_a_verdict(layout in 0..4usize, rank: prop::sample::Index, place: prop::sample::Index, byte: u8) {
        let folder = ["zero2/global_step3", "zero3/global_step3", "tp-dtensor", "tp-ranks/mp_rank_01"][layout];
        let path = format!("{}/../../tests/fixtures/layouts/{folder}", env!("CARGO_MANIFEST_DIR"));
        let mut names = Vec::from_iter(std::fs::read_dir(path).unwrap().map(|it| it.unwrap().file_name().display().to_string()));
        names.sort();
        let mut files = Files::default();
        for name in &names {
            let mut members = members(&fixture(&format!("../layouts/{folder}/{name}")));
            if name == rank.get(&names) {
                *place.get_mut(&mut members[0].1) = byte;
            }
            files = files.with(&format!("m/{folder}/{name}"), zip_file(&members, false));
        }
        let report = files.scan("m");
        prop_assert!(report.row_count() > 0 || !report.findings().is_empty());
    }
}
