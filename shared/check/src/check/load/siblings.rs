//! A layer or an expert that lacks a tensor which its siblings have.

use foldhash::HashSet;

use super::layers::Described;
use super::stacks::{Member, Tensors};
use crate::human;
use crate::model::ModelConfig;
use crate::model::config::Part;
use crate::name::layouts::FEED_FORWARD_NORM;
use crate::name::{Block, Expert, Kind, Module, path, words};
use crate::verdict::{Code, Finding};

/// Settings under which a layer uses the keys or values of another.
const SHARES_KEYS: [&str; 5] = ["kv_shared", "shared_kv", "k_eq_v", "use_cla", "kv_reuse"];

/// With more groups than this, no layer has siblings to speak of.
const MOST_GROUPS: usize = 32;

/// Siblings that have the same tensors.
pub struct Group<'a> {
    pub numbers: Vec<u64>,
    /// Those of the first sibling. One weight stands for all its experts, under their name.
    members: Vec<Member<'a>>,
}

/// The tensors that one group lacks, though it has nothing that `fuller` does not.
pub struct Lack<'g, 'a> {
    group: &'g Group<'a>,
    fuller: &'g Group<'a>,
    pub members: Vec<Member<'a>>,
}

pub fn check(config: &ModelConfig, described: &Described) -> Vec<Finding> {
    if described.part.overrides_layers() {
        return Vec::new();
    }
    let groups = groups(described.layers());
    let last = described.layers().last().map(|(number, _)| number);
    let mut findings = Vec::new();
    for mut lack in lacks(&groups) {
        // The first and the last layer often do without a norm or a projection.
        let is_lone_inner_layer = matches!(lack.group.numbers[..], [number] if number != 0 && Some(number) != last);
        let is_odd_one_out = is_lone_inner_layer && groups.len() == 2 && !has_kinds_of_layer(described.part);
        // GGUF does not record that one kind of layer uses its keys as its values.
        let lacks_only_values = lack.members.iter().all(|member| member.weight.role.module == Module::Value);
        let may_reuse_keys = config.is_gguf && lacks_only_values && has_kinds_of_layer(described.part);
        let shares_keys = described.part.uses(&SHARES_KEYS) || lack.is_of_shared_keys() || may_reuse_keys;
        lack.members.retain(|member| {
            let is_by_design = member.weight.role.block == Block::Occasional || shares_keys && is_of_keys(member);
            !is_by_design && (is_odd_one_out || is_essential(member))
        });
        if !lack.members.is_empty() {
            findings.push(lack.finding(described.stack.name, "layer"));
        }
    }
    findings
}

/// Sorts numbered siblings by the tensors that they have.
pub fn groups<'a>(siblings: impl Iterator<Item = (u64, &'a Tensors<'a>)>) -> Vec<Group<'a>> {
    let mut groups: Vec<Group> = Vec::new();
    let mut members = Vec::new();
    for (number, sibling) in siblings {
        // Quantizers give the modules that they pack scales, and often a bias of zeros.
        let is_packed = sibling.own.iter().any(|member| !member.weight.stored.is_empty());
        let is_of_model = |member: &&Member| match member.weight.role.kind {
            Kind::Bias => !is_packed,
            kind => kind != Kind::Scale,
        };
        members.clear();
        members.extend(sibling.own.iter().filter(is_of_model));
        for experts in &sibling.stacks {
            let first = experts.items.values().flat_map(|expert| &expert.own).next();
            members.extend(first.map(|first| Member { name: experts.name, ..*first }));
        }
        let has_same_names = |group: &&mut Group| names(&group.members).eq(names(&members));
        if let Some(group) = groups.iter_mut().find(has_same_names) {
            group.numbers.push(number);
        } else if groups.len() < MOST_GROUPS {
            groups.push(Group { numbers: vec![number], members: members.clone() });
        } else {
            return Vec::new();
        }
    }
    groups
}

fn names<'a>(members: &[Member<'a>]) -> impl Iterator<Item = &'a str> {
    members.iter().map(|member| member.name)
}

/// For each group that is a mere part of one that is no rarer, what it lacks.
pub fn lacks<'g, 'a>(groups: &'g [Group<'a>]) -> Vec<Lack<'g, 'a>> {
    let lack = |group: &'g Group<'a>| {
        let own: HashSet<&str> = names(&group.members).collect();
        let has_all_and_more = |other: &&Group| {
            let shared = names(&other.members).filter(|name| own.contains(name)).count();
            shared == own.len() && other.members.len() > own.len()
        };
        let fuller = groups.iter().filter(has_all_and_more).max_by_key(|other| other.numbers.len())?;
        let members = fuller.members.iter().copied().filter(|member| !own.contains(member.name)).collect();
        (fuller.numbers.len() >= group.numbers.len()).then_some(Lack { group, fuller, members })
    };
    groups.iter().filter_map(lack).collect()
}

impl Lack<'_, '_> {
    /// Several layers that keep their queries and lack both keys and values take those from other layers.
    fn is_of_shared_keys(&self) -> bool {
        let lacks = |module: Module| self.members.iter().any(|member| member.weight.role.module == module);
        let lacks_only_those = self.members.iter().all(|member| is_of_keys(member) || !is_essential(member));
        self.group.numbers.len() > 1 && lacks(Module::Key) && lacks(Module::Value) && lacks_only_those
    }

    /// `noun` says what the items of the `stack` are.
    pub fn finding(&self, stack: &str, noun: &str) -> Finding {
        let places: Vec<String> = self.group.numbers.iter().map(|number| format!("{stack}.{number}")).collect();
        let message = format!(
            "{} {} {}, unlike {}; the save lost {}, so a loader would refuse the model or use random values. Save it again",
            human::short_list(&places),
            if places.len() == 1 { "lacks" } else { "lack" },
            human::short_list(&Vec::from_iter(names(&self.members))),
            human::count(self.fuller.numbers.len(), &format!("other {noun}")),
            if places.len() * self.members.len() == 1 { "it" } else { "them" },
        );
        Finding::error(Code::ConfigMismatch, message)
    }
}

/// Whether no layer of its kind works without it.
fn is_essential(member: &Member) -> bool {
    let role = member.weight.role;
    let is_projection = role.is_weight_of(role.module) && role.module.is_essential();
    is_projection || matches!(role.expert, Expert::One(_)) || path::ends_with(member.name, FEED_FORWARD_NORM)
}

fn is_of_keys(member: &Member) -> bool {
    words::may_be_of_keys(member.name)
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
