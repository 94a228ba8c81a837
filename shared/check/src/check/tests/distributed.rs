//! PyTorch's distributed checkpoints, as it wrote them on two ranks.

use std::cell::Cell;

use futures::executor::block_on;
use safetensors::SafeTensors;
use serde_json::json;

use super::pytorch_files::fixture;
use super::support::*;
use crate::check::{self, PeekCheck};
use crate::checkpoint::Input;
use crate::quant::Fetcher;
use crate::request::{Depth, VerifyRequest};
use crate::source::{Location, Source, SourceError};
use crate::verdict::Code;
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};
use crate::work::{Progress, Results, Runner, Unit};

const SAVE: [&str; 3] = ["dcp/.metadata", "dcp/__0_0.distcp", "dcp/__1_0.distcp"];
const SHARDS: [&str; 2] =
    ["dcp-hf/shard-00001-model-00001-of-00001.safetensors", "dcp-hf/shard-00002-model-00001-of-00001.safetensors"];

/// The exported model in `a`, and these files in `b`.
fn beside_export(names: &[&str]) -> Files {
    Files::default().with_fixtures("a", &["hf/model.safetensors"]).with_fixtures("b", names)
}

#[test]
fn chunks_are_assembled_into_the_exported_weights() {
    let files = beside_export(&SAVE);
    let (export, save, source) = (files.open("a"), files.open("b"), files.source());
    let peek = PeekCheck::new(&save);
    assert_eq!((peek.verdict.is(Passed).findings(), peek.parameters), (&[][..], Some(45_760)));
    let values = |checkpoint: &crate::model::Checkpoint, name: &str| {
        let view = checkpoint.find(name).unwrap().values().unwrap().clone();
        let values = block_on(view.read(&mut Fetcher::new(&source), &view.whole())).unwrap();
        (view.shape().to_vec(), values)
    };
    for weight in &export.weights.all {
        assert_eq!(values(&export, &weight.name), values(&save, &format!("model.{}", weight.name)));
    }
    files.scan("b").verdict.is(Passed);
}

#[test]
fn a_lost_rank_or_an_unfinished_save_fails() {
    let lost_rank = beside_export(&SAVE[..2]);
    lost_rank.peek("b").is(Failed).finds(Error, Code::MissingFile, "__1_0.distcp: not found, but .metadata needs it");
    lost_rank.verify("b", Depth::Headers).verdict.is(Failed);
    beside_export(&SAVE[1..]).peek("b").is(Failed).finds(Error, Code::MissingFile, "the save did not finish");
    beside_export(&SAVE).scan("b/__0_0.distcp").verdict.is(Incomplete);
}

#[test]
fn damage_gets_its_cause() {
    let with = |name: &str, content: &[u8]| beside_export(&SAVE).with(name, content);
    let (metadata, mut data) = (fixture(SAVE[0]), fixture(SAVE[2]));
    with("b/.metadata", &metadata[..5000]).peek("b").is(Failed).finds(Error, Code::Truncated, ".metadata");
    with("b/__1_0.distcp", &data[..60_000]).scan("b").verdict.is(Failed).finds(Error, Code::Truncated, "__1_0.distcp");
    with("b/__2_0.distcp", &data).peek("b").is(Passed).finds(Warning, Code::StaleIndex, "__2_0.distcp");
    data[3000] ^= 1;
    with("b/__1_0.distcp", &data).verify("b", Depth::Hash).verdict.is(Failed).finds(Error, Code::DigestMismatch, "CRC");
}

#[test]
fn the_shards_of_the_hugging_face_writer_are_one_model() {
    let whole = beside_export(&SHARDS);
    whole.diff(&[]).verdict.is(Passed).covers("21 of 21 weights; 3 of 3 files; values in full");
    assert_eq!(whole.peek("b").is(Passed).findings(), []);
    beside_export(&SHARDS[..1]).peek("b").is(Incomplete).finds(Warning, Code::NotChecked, "number of ranks");
    beside_export(&SHARDS[1..]).peek("b").is(Failed).finds(Error, Code::MissingFile, "none for shard-00001");
    beside_export(&SHARDS[..1]).diff(&[]).verdict.is(Failed);
}

/// Stops each unit at its first progress.
struct Impatient<'a>(&'a dyn Source, Cell<usize>);

impl Runner for Impatient<'_> {
    fn source(&self) -> &dyn Source {
        self.0
    }

    fn now(&self) -> String {
        String::new()
    }

    fn set_progress(&self, _: Progress) {}

    async fn complete<U: Unit>(&self, units: &[U]) -> Result<Results<U>, SourceError> {
        let mut results = Vec::new();
        for unit in units {
            self.1.update(|stopped| stopped + 1);
            results.push(Err(unit.run(self.0, &|_| false).await.err().expect("it stops").message));
        }
        Ok(results)
    }
}

#[test]
fn crcs_that_are_stopped_earn_no_pass() {
    let source = beside_export(&SAVE).source();
    let input = Input::At(Location::Dropped("b".to_owned()));
    let request = VerifyRequest::new(input, Default::default(), Depth::Hash);
    let runner = Impatient(&source, Cell::new(0));
    block_on(check::verify(&request, &runner)).unwrap().verdict.is(Incomplete);
    assert_eq!(runner.1.get(), 2, "one unit for each rank");
}

/// The first `kept` files of a save by the Hugging Face writer, which cuts the rows of `tensors` among `ranks`.
fn cut_by_rows(tensors: &[Tensor], ranks: usize, kept: usize) -> Files {
    let mut files = Files::default().with_model("a", tensors);
    for rank in 0..kept {
        let (mut views, mut offsets) = (Vec::new(), serde_json::Map::new());
        for Tensor { name, dtype, shape, data } in tensors {
            let [start, end] = [rank, rank + 1].map(|rank| (rank * shape[0].div_ceil(ranks)).min(shape[0]));
            let (row_bytes, own_shape) = (data.len() / shape[0], [&[end - start], &shape[1..]].concat());
            let view =
                safetensors::tensor::TensorView::new(*dtype, own_shape, &data[start * row_bytes..end * row_bytes]);
            views.push((name, view.unwrap()));
            offsets.insert(name.clone(), json!({ "saved_offsets": &[start, 0][..shape.len()] }));
        }
        let metadata = [("DCP_SHARDING_INFO".to_owned(), json!(offsets).to_string())].into();
        let name = format!("b/shard-{:05}-model-00001-of-00001.safetensors", rank + 1);
        files = files.with(&name, safetensors::serialize(views, Some(metadata)).unwrap());
    }
    files
}

#[test]
fn a_save_without_its_last_rank_never_passes() {
    let model = [weight("model.embed_tokens.weight", &[48, 24], 1), weight("model.norm.weight", &[24], 2)];
    cut_by_rows(&model, 4, 4).peek("b").is(Passed);
    cut_by_rows(&model, 4, 3).peek("b").is(Failed).finds(
        Error,
        Code::MissingFile,
        "18 values, but the embedding is 24",
    );

    // Of 5 rows among 4 ranks, the third has a short chunk, and yet is not the last.
    let unknown = [weight("w", &[8, 2], 1), weight("small", &[5], 2)];
    for (kept, status) in [(1, Incomplete), (2, Incomplete), (3, Incomplete), (4, Passed)] {
        cut_by_rows(&unknown, 4, kept).scan("b").verdict.is(status);
    }
    cut_by_rows(&unknown[..1], 4, 4).peek("b").is(Incomplete);
    cut_by_rows(&unknown[..1], 4, 4).diff(&[]).verdict.is(Passed).finds(Note, Code::NotChecked, "number of ranks");
    cut_by_rows(&unknown, 4, 3).diff(&[]).verdict.is(Failed);
}

#[test]
fn each_quantized_format_is_decoded_from_its_chunks() {
    let fixtures = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/quant");
    for case in
        ["awq_gemm_int4", "gptq_int4_sym", "fp8_block_deepseek_v3", "int8_compressed_tensors", "mlx_affine_int4"]
    {
        let read = |name: &str| std::fs::read(fixtures.join(case).join(name)).unwrap();
        let (model, config) = (read("model.safetensors"), read("config.json"));
        let model = SafeTensors::deserialize(&model).unwrap();
        let tensors: Vec<Tensor> =
            model.iter().map(|(name, view)| bytes(name, view.dtype(), view.shape(), view.data())).collect();
        let mut files = cut_by_rows(&tensors, 3, 3).with("a/config.json", config.clone()).with("b/config.json", config);
        let report = files.diff(&[]);
        report.verdict.is(Passed);
        assert!(rows(&report).iter().all(|row| row.metrics.is_some() && row.format_change().is_none()), "{case}");
        assert!(files.open("b").weights.all.iter().any(|weight| weight.is_quantized()), "{case}");

        let last = files.0.get_mut("b/shard-00002-model-00001-of-00001.safetensors").unwrap().last_mut().unwrap();
        *last ^= 1;
        files.diff(&[]).verdict.is(Failed);
    }
}
