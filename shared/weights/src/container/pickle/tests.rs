use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Pickle, PickleError};

fn scalars(bytes: &[u8]) -> Vec<String> {
    Pickle::parse(bytes).root().unwrap().items().filter_map(|item| item.scalar(99)).collect()
}

#[test]
fn numbers_and_strings_keep_their_values() {
    let pickle =
        b"\x80\x02(K\xffM\x00\x01J\xfe\xff\xff\xff\x8a\x05\x00\x00\x00\x00\xffG?\xf8\0\0\0\0\0\0\x8c\x02hi\x88Nt.";
    assert_eq!(scalars(pickle), ["255", "256", "-2", "-4294967296", "1.5", "hi", "True", "None"]);
}

#[test]
fn a_list_that_is_filled_later_is_full_wherever_it_is_referred_to() {
    let pickle = Pickle::parse(b"]q\x00h\x00\x86q\x01h\x00K\x07a0.");
    let lengths: Vec<usize> = pickle.root().unwrap().items().map(|list| list.items().len()).collect();
    assert_eq!(lengths, [1, 1]);
}

#[test]
fn containers_that_grow_by_turns_keep_their_own_members() {
    // Two lists, stored under keys out of order, get 1 and 3, and 2 and 2^31.
    let pickle = b"]q\x07K\x01a]q\x00K\x02ah\x07K\x03a0\x8a\x05\0\0\0\x80\0a\x86.";
    let pickle = Pickle::parse(pickle);
    let numbers = |list: super::Node| list.items().filter_map(|item| item.unsigned()).collect::<Vec<_>>();
    assert_eq!(pickle.root().unwrap().items().map(numbers).collect::<Vec<_>>(), [[1, 3], [2, 1 << 31]]);
}

#[test]
fn imports_are_listed_however_they_are_written_and_even_before_damage() {
    let imports = |bytes: &[u8]| Vec::from_iter(Pickle::parse(bytes).unusual_imports());
    assert_eq!(imports(b"cmath\nsqrt\n\xff"), ["math.sqrt"]);
    assert_eq!(imports(b"\x8c\x04math\x94\x8c\x04sqrt\x93."), ["math.sqrt"]);
    assert_eq!(imports(b"(imath\nsqrt\n."), ["math.sqrt"]);
    assert_eq!(imports(b"ctorch\nload\nctorch\nSize.mro\n."), ["torch.load", "torch.Size.mro"]);
    assert!(imports(b"ctorch\nFloatStorage\nccollections\nOrderedDict\n.").is_empty());
}

#[test]
fn damage_is_told_from_a_cut_and_from_an_opcode_that_is_not_read() {
    let error = |bytes: &[u8]| Pickle::parse(bytes).root.unwrap_err();
    assert_eq!(error(b"\x8d\xff\xff\xff\xff\xff\xff\xff\xff"), PickleError::Cut);
    assert_eq!(error(b"\x82\x01."), PickleError::UnknownOpcode(0x82));
    for damaged in [&b"h\x05."[..], b"N(0.", b"t.", b"NNa.", b"}(Nu.", b"K\x01Na.", b"K\x01Nb.", b"(o."] {
        assert!(matches!(error(damaged), PickleError::Damaged { .. }), "{damaged:?}");
    }
}

/// The limit grows with a pickle, so one of this kind is read however many ranks it describes.
#[test]
fn the_metadata_of_a_distributed_checkpoint_takes_less_than_its_share_of_memory() {
    let bytes = include_bytes!("../../../../../tests/fixtures/pytorch/dcp/.metadata");
    let pickle = Pickle::parse(bytes);
    assert!(pickle.root().is_ok() && pickle.store.footprint() < 4 * bytes.len(), "{}", pickle.store.footprint());
}

#[test]
fn deep_nesting_needs_no_stack() {
    let pickle = [&b"N"[..], &[0x85; 200_000], b"."].concat();
    assert_eq!(Pickle::parse(&pickle).nodes().count(), 200_001);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_run_of_opcodes_gives_a_value_or_an_error(
        opcodes in prop::collection::vec(prop::sample::select(&b"((NN]})012qhaesubtlQRo.\0\x01\x81\x85\x86\x92\x93\x94"[..]), 0..40),
    ) {
        let pickle = Pickle::parse(&opcodes);
        prop_assert!(pickle.length <= opcodes.len());
        prop_assert!(pickle.root().is_err() || opcodes[pickle.length - 1] == b'.');
    }
}
