//! A layer or an expert that lacks a tensor which its siblings have.

use foldhash::HashSet;

use super::config::{Config, Part};
use super::layers::Described;
use super::stacks::{Member, Tensors};
use crate::human;
use crate::name::{family, path};
use crate::verdict::{Code, Finding};

/// Modules without which no layer of their kind works, in the common code bases.
#[rustfmt::skip]
const ESSENTIAL: [&str; 52] = [
    "q_proj", "k_proj", "v_proj", "o_proj", "out_proj", "qkv_proj", "in_proj", "q_b_proj", "kv_b_proj",
    "gate_proj", "up_proj", "down_proj", "gate_up_proj", "fc1", "fc2", "experts", "gate", "router",
    "query", "key", "value", "dense", "query_key_value", "dense_h_to_4h", "dense_4h_to_h", "c_attn", "c_proj", "c_fc",
    "q", "k", "v", "o", "wi", "wo", "wq", "wk", "wv", "w1", "w2", "w3",
    "attn_q", "attn_k", "attn_v", "attn_qkv", "attn_output", "ffn_gate", "ffn_up", "ffn_down",
    "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps", "post_attention_layernorm",
];

/// Some layers have these and others do not, by design.
const OCCASIONAL: [&str; 5] = ["cross", "encoder_attn", "indexer", "shared_transformer", "adapter"];

/// Settings under which a layer uses the keys or values of another.
const SHARES_KEYS: [&str; 5] = ["kv_shared", "shared_kv", "k_eq_v", "use_cla", "kv_reuse"];

/// With more kinds of layer than this, no layer has siblings to speak of.
const MOST_KINDS: usize = 32;

/// Siblings that have the same tensors.
pub struct Kind<'a> {
    pub numbers: Vec<u64>,
    names: Vec<&'a str>,
}

/// The tensors that one kind lacks, though it has nothing that `fuller` does not.
pub struct Lack<'k, 'a> {
    pub kind: &'k Kind<'a>,
    pub fuller: &'k Kind<'a>,
    pub names: Vec<&'a str>,
}

pub fn check(config: &Config, described: &Described) -> Vec<Finding> {
    if described.part.overrides_layers() {
        return Vec::new();
    }
    let kinds = kinds(described.layers());
    let last = described.layers().last().map(|(number, _)| number);
    let mut findings = Vec::new();
    for lack in lacks(&kinds) {
        // The first and the last layer often do without a norm or a projection.
        let is_lone_inner_layer = matches!(lack.kind.numbers[..], [number] if number != 0 && Some(number) != last);
        let is_odd_one_out = is_lone_inner_layer && kinds.len() == 2 && !has_kinds_of_layer(described.part);
        // Several layers that keep their queries and lack both keys and values take those from other layers.
        let lacks_both = ["k_proj", "v_proj"].iter().all(|module| lack.names.iter().any(|name| name.contains(module)));
        let lacks_only_those = lacks_both && lack.names.iter().all(|name| is_key_or_value(name) || !is_essential(name));
        let shares_keys = described.part.uses(&SHARES_KEYS) || lacks_only_those && lack.kind.numbers.len() > 1;
        let is_fault = |name: &&str| match name {
            _ if OCCASIONAL.iter().any(|word| name.contains(word)) => false,
            _ if is_key_or_value(name) && shares_keys => false,
            _ => is_odd_one_out || is_essential(name),
        };
        let names: Vec<&str> = lack.names.iter().copied().filter(is_fault).collect();
        if !names.is_empty() {
            findings.push(Lack { names, ..lack }.finding(config, described.stack.name, "layer"));
        }
    }
    findings
}

/// Sorts numbered siblings by the tensors that they have.
pub fn kinds<'a>(siblings: impl Iterator<Item = (u64, &'a Tensors<'a>)>) -> Vec<Kind<'a>> {
    let mut kinds: Vec<Kind> = Vec::new();
    let mut names = Vec::new();
    for (number, sibling) in siblings {
        // Quantizers give the modules that they pack scales, and often a bias of zeros.
        let is_packed = sibling.own.iter().any(|member| !member.weight.stored.is_empty());
        let is_of_model = |member: &&Member| match path::last_segment(member.name) {
            "bias" => !is_packed,
            role => !role.contains("scale"),
        };
        names.clear();
        names.extend(sibling.own.iter().filter(is_of_model).map(|member| member.name));
        names.extend(sibling.stacks.iter().map(|experts| experts.name));
        if let Some(kind) = kinds.iter_mut().find(|kind| kind.names == names) {
            kind.numbers.push(number);
        } else if kinds.len() < MOST_KINDS {
            kinds.push(Kind { numbers: vec![number], names: names.clone() });
        } else {
            return Vec::new();
        }
    }
    kinds
}

/// For each kind that is a mere part of one that is no rarer, what it lacks.
pub fn lacks<'k, 'a>(kinds: &'k [Kind<'a>]) -> Vec<Lack<'k, 'a>> {
    let lack = |kind: &'k Kind<'a>| {
        let own: HashSet<&str> = kind.names.iter().copied().collect();
        let has_all_and_more = |other: &&Kind| {
            other.names.len() > own.len() && other.names.iter().filter(|name| own.contains(*name)).count() == own.len()
        };
        let fuller = kinds.iter().filter(has_all_and_more).max_by_key(|other| other.numbers.len())?;
        let names = fuller.names.iter().copied().filter(|name| !own.contains(name)).collect();
        (fuller.numbers.len() >= kind.numbers.len()).then_some(Lack { kind, fuller, names })
    };
    kinds.iter().filter_map(lack).collect()
}

impl Lack<'_, '_> {
    /// `noun` says what the items of the `stack` are.
    pub fn finding(&self, config: &Config, stack: &str, noun: &str) -> Finding {
        let places: Vec<String> = self.kind.numbers.iter().map(|number| format!("{stack}.{number}")).collect();
        let message = format!(
            "{} {} {}, which {} of the model in {} {}; the save lost {}, and a loader would refuse the model or \
             use random values, so save it again",
            human::short_list(&places),
            if places.len() == 1 { "lacks" } else { "lack" },
            human::short_list(&self.names),
            human::count(self.fuller.numbers.len(), &format!("other {noun}")),
            config.name(),
            if self.fuller.numbers.len() == 1 { "has" } else { "have" },
            if places.len() * self.names.len() == 1 { "it" } else { "them" },
        );
        Finding::error(Code::ConfigMismatch, message)
    }
}

fn is_essential(name: &str) -> bool {
    ESSENTIAL.contains(&family::kind(name))
}

fn is_key_or_value(name: &str) -> bool {
    ["k_proj", "v_proj", "k_norm", "v_norm", "key_layernorm", "attn_k", "attn_v"].iter().any(|key| name.contains(key))
}

/// Whether the config has a list, such as `layer_types`, that tells some layers from others.
fn has_kinds_of_layer(part: &Part) -> bool {
    let lists = part
        .entries()
        .filter(|(key, _)| !key.contains("token"))
        .filter_map(|(key, list)| Some((key, list.as_array()?)));
    lists.into_iter().any(|(key, list)| match &list[..] {
        [_] => key.contains("layer"),
        _ => list.iter().any(|item| *item != list[0]),
    })
}
