//! What llama.cpp's converter writes for each architecture, and what its runtime needs and assumes.
//!
//! To add an architecture, give it a line in [`architectures`], and put any new names of its weights in [`names`].

mod architectures;
pub mod names;
pub mod rope;

use crate::model::ModelConfig;
use crate::model::config::setting::Setting;

/// One way in which an architecture departs from the plain one, whose weights are only renamed, stacked, split and joined.
///
/// A module is always called by its name in GGUF.
pub enum Trait {
    /// Each of these.
    All(&'static [Trait]),

    /// In each head of q and k, the two halves of the rows are interleaved, for ggml's rotary embedding.
    InterleavesRotary,
    /// The opposite, for the rotated rows of a model with `mrope_section`.
    SeparatesRotary,
    /// The source's fused q, k and v go head by head. The file has all of q, all of k, and then all of v.
    RegroupsAttention,
    /// The source's heads go by the key head that they share. In the file, the key heads take turns.
    TilesValueHeads,
    TilesQueryHeads,
    /// The names of these modules have no `.weight`.
    OmitsSuffix(&'static [&'static str]),
    /// RWKV's five mixes go in the order w, k, v, r, g, where the source has r, k, v, w, g.
    ReordersMixes,
    /// Fused gate and up rows stay one tensor, under the name of the up projection.
    KeepsGateUp,
    /// The rows of fused experts alternate between gate and up.
    InterleavesExperts,
    /// Modules whose names start with `c_` are stored transposed, as Conv1D has them.
    TransposesConv1D,
    /// The decay and the skip of each head become columns, and the norm has a row for each group.
    ShapesAsMamba2,
    /// The decay is `exp(A_log)`, without the usual minus.
    KeepsDecayPositive,
    /// The weights of modules whose names contain the text gain the number. Only the first that fits counts.
    Adds(&'static str, f32),
    /// The module is multiplied by the source's setting of this key, if there is one. A slash leads into a list.
    Multiplies(&'static str, &'static str),
    /// Each of the five runs of rows of Mamba's input projection has a factor in the source's `ssm_multipliers`.
    MultipliesMambaInput,
    /// If the source's config asks for it, the norms of latent attention are scaled up to the hidden size.
    RescalesLatentNorms,
    /// The embedding's rows past the last token may go.
    CutsEmbedding,
    /// Embeddings are filled up to the vocabulary size with zeros.
    PadsEmbeddings,
    /// The file has norms for q and k that only hold the source's `qk_scale_factor`, and ones.
    WritesHeadNorms,
    /// The source's weights whose names contain one of these are of no use to the runtime.
    Drops(&'static [&'static str]),
    /// The source's weights whose names contain this are changed or dropped by a rule that is not followed here.
    Unproved(&'static str),
    /// The same if the source's config has the setting of the first key in use.
    UnprovedIf(&'static str, &'static str),
    /// The same if the name of the source's class contains the first text.
    UnprovedIn(&'static str, &'static str),

    /// The runtime cannot load a block without these modules.
    Needs(&'static [&'static str]),
    /// The runtime reads a sliding window, and applies it to these layers unless the file lists them.
    Window(SlidingLayers),
    /// The runtime reads the setting, and takes this value if a file leaves it out.
    Assumes(&'static Setting, &'static str),
    /// The converter writes a value of its own for the setting, whatever the source says.
    Fixes(&'static Setting),
    /// Unless the source says how much of a head is rotated, its class decides that.
    RotatesPart,
    /// The converter folds the source's dynamic scaling into the RoPE base.
    RaisesRopeBase,
    /// The runtime reads the epsilon of layer norms, and not that of RMS norms.
    HasLayerNorms,
    /// It reads whichever of the two a file has.
    ChoosesEpsilon,
    Bidirectional,
    /// The converter chooses the special tokens, and whether they are added.
    ChoosesSpecialTokens,
    /// It is also written from models of this type, which has an architecture of its own.
    AlsoFrom(&'static str),
}

#[derive(Clone, Copy)]
pub enum SlidingLayers {
    /// Only those that the file lists.
    Listed,
    AllButLastOfEach(u64),
    AllButFirstOfEach(u64),
}

#[derive(Default)]
pub struct Architecture {
    /// `None` if it is not listed. It then has no traits, though its converter may well change weights.
    pub name: Option<&'static str>,
    traits: Vec<&'static Trait>,
}

impl Architecture {
    /// That of a GGUF file.
    pub fn of(file: &ModelConfig) -> Self {
        let is_it = |(name, _): &&(&str, _)| file.architecture.as_deref() == Some(*name);
        let Some((name, traits)) = architectures::ARCHITECTURES.iter().find(is_it) else { return Self::default() };
        let mut architecture = Self { name: Some(name), traits: Vec::new() };
        architecture.add(traits);
        architecture
    }

    fn add(&mut self, traits: &'static [Trait]) {
        for one in traits {
            if let Trait::All(several) = one { self.add(several) } else { self.traits.push(one) }
        }
    }

    pub fn traits(&self) -> impl Iterator<Item = &'static Trait> + '_ {
        self.traits.iter().copied()
    }

    /// Whether it has `wanted`, which is a trait without values.
    pub fn has(&self, wanted: Trait) -> bool {
        self.traits().any(|own| std::mem::discriminant(own) == std::mem::discriminant(&wanted))
    }

    /// The architecture that the type of `source` names, if that is listed and this is not made from it.
    pub fn rival_for(&self, source: &ModelConfig) -> Option<&'static str> {
        let plain = |name: &str| name.trim_end_matches("_text").replace(['_', '-'], "");
        let source_type = plain(source.main().settings["model_type"].as_str()?);
        let is_made_from = |own: &Trait| matches!(own, Trait::AlsoFrom(name) if plain(name) == source_type);
        if plain(self.name?).contains(&source_type) || self.traits().any(is_made_from) {
            return None;
        }
        architectures::ARCHITECTURES.iter().map(|(name, _)| *name).find(|name| plain(name) == source_type)
    }
}
