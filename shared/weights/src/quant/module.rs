//! What a format is shown when it is asked whether a stored tensor is its own.

use std::cell::{OnceCell, RefCell};

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::Value;

use super::config::{Config, ConfigGroups, Schemes};
use super::formats::{self, Format};
use super::stored::{Decodable, Reading, Stored, missing, unknown};

/// The data of the small tensors that say how others are packed, by name.
pub type MarkerData<'a> = HashMap<&'a str, Bytes>;

/// All that is known of one model.
pub struct Context<'a> {
    pub stored: Vec<Stored<'a>>,
    by_name: HashMap<&'a str, usize>,
    pub config: &'a Config,
    /// The format that the config names, if it is a known one.
    pub producer: Option<&'static Format>,
    groups: ConfigGroups<'a>,
    data: MarkerData<'a>,
    /// The metadata in headers by file and key, with its JSON once that was asked for.
    metadata: HashMap<&'a str, HashMap<&'a str, (&'a str, OnceCell<Value>)>>,
    /// The names of the tensors that only mark the model, or the part of it under their prefix.
    pub flags: Vec<&'a str>,
    /// Most neighbours that are asked for are absent, so their names are not allocated.
    name_buffer: RefCell<String>,
}

impl<'a> Context<'a> {
    pub fn new(mut stored: Vec<Stored<'a>>, flags: Vec<&'a str>, config: &'a Config, data: MarkerData<'a>) -> Self {
        for (position, stored) in stored.iter_mut().enumerate() {
            stored.part = position;
        }
        let mut metadata = HashMap::default();
        for Stored { file, .. } in &stored {
            let entries = file.listing.metadata.0.iter();
            let entries = entries.filter_map(|(key, value)| Some((key.as_str(), (value.as_text()?, OnceCell::new()))));
            metadata.entry(file.name.as_str()).or_insert_with(|| entries.collect());
        }
        Self {
            by_name: stored.iter().enumerate().map(|(n, stored)| (stored.name.as_str(), n)).collect(),
            stored,
            config,
            producer: formats::named_by(config),
            groups: config.groups(),
            data,
            metadata,
            flags,
            name_buffer: RefCell::default(),
        }
    }

    fn position(&self, stem: &str, joint: &str, role: &str) -> Option<usize> {
        let mut name = self.name_buffer.borrow_mut();
        name.clear();
        name.extend([stem, joint, role]);
        self.by_name.get(name.as_str()).copied()
    }
}

/// A stored tensor that may hold codes, and its neighbours.
pub struct Module<'a> {
    pub context: &'a Context<'a>,
    pub codes: &'a Stored<'a>,
    /// The last part of the codes' name.
    pub role: &'a str,
    /// It is a parameter among others of its module, as stacked experts are, and not that module's weight.
    pub is_parameter: bool,
    /// The positions of the tensors that a format has asked for.
    pub claimed: RefCell<Vec<usize>>,
}

/// A format's claim to a module.
pub struct Recognised {
    pub format: &'static str,
    pub name: String,
    pub reading: Reading<Decodable>,
    /// The recipe gives a weight whose inputs were rotated in runs of this length.
    pub rotation: Option<u64>,
}

impl Recognised {
    pub fn new(format: &'static str, name: String, reading: Reading<Decodable>) -> Self {
        Self { format, name, reading, rotation: None }
    }
}

impl<'a> Module<'a> {
    /// For the codes at `position`.
    pub fn new(context: &'a Context<'a>, position: usize) -> Self {
        let codes = &context.stored[position];
        let role = codes.role();
        Self { context, codes, role, is_parameter: !formats::names_codes(role), claimed: RefCell::new(vec![position]) }
    }

    pub fn config(&self) -> &'a Config {
        self.context.config
    }

    /// The settings of the `config_groups` that it may be in.
    pub fn schemes(&self) -> Schemes<'a> {
        self.context.groups.of(self.name())
    }

    /// The JSON under `key` in the metadata of its file; null if that is no JSON.
    pub fn metadata(&self, key: &str) -> Option<&'a Value> {
        let (text, json) = self.context.metadata.get(self.codes.file.name.as_str())?.get(key)?;
        Some(json.get_or_init(|| serde_json::from_str(text).unwrap_or_default()))
    }

    /// The name up to its last dot.
    pub fn name(&self) -> &'a str {
        crate::name::path::parent(self.codes.name)
    }

    /// What the names of its neighbours start with.
    pub fn stem(&self) -> &'a str {
        let name = self.codes.name;
        &name[..name.len() - self.role.len()]
    }

    /// The neighbours of a parameter `X` are `X_scale` or `X_weight_scale`.
    fn position(&self, role: &str) -> Option<usize> {
        if !self.is_parameter {
            return self.context.position(self.stem(), "", role);
        }
        let joined = |role| self.context.position(self.codes.name, "_", role);
        joined(role).or_else(|| joined(role.strip_prefix("weight_")?))
    }

    /// Looks at a neighbour without claiming it.
    pub fn has(&self, role: &str) -> Option<&'a Stored<'a>> {
        self.position(role).map(|n| &self.context.stored[n])
    }

    fn claim(&self, position: usize) -> &'a Stored<'a> {
        let mut claimed = self.claimed.borrow_mut();
        if !claimed.contains(&position) {
            claimed.push(position);
        }
        &self.context.stored[position]
    }

    /// Claims a neighbour as part of this weight.
    pub fn take(&self, role: &str) -> Option<&'a Stored<'a>> {
        self.position(role).map(|n| self.claim(n))
    }

    /// Claims the tensor whose name is `start` and then `ending`.
    pub fn take_named(&self, start: &str, ending: &str) -> Option<&'a Stored<'a>> {
        self.context.position(start, "", ending).map(|n| self.claim(n))
    }

    /// Claims all of `roles` that are there, and refuses if any is not.
    pub fn need<const N: usize>(&self, roles: [&str; N]) -> Reading<[&'a Stored<'a>; N]> {
        let found = roles.map(|role| self.take(role));
        let absent: Vec<&str> =
            roles.into_iter().zip(found).filter(|(_, stored)| stored.is_none()).map(|(role, _)| role).collect();
        found.into_iter().flatten().collect::<Vec<_>>().try_into().map_err(|_| missing(&absent.join(" and ")))
    }

    /// The codes, and the neighbours that were claimed with them.
    pub fn parts(&self) -> Vec<&'a Stored<'a>> {
        self.claimed.borrow().iter().map(|&n| &self.context.stored[n]).collect()
    }

    /// The data of a neighbour that a format lists among its markers.
    pub fn data(&self, stored: &Stored) -> Reading<&'a [u8]> {
        let data = self.context.data.get(stored.name.as_str());
        data.map(|bytes| &bytes[..]).ok_or_else(|| unknown(format!("its {} cannot be read", stored.role())))
    }

    /// Claims the module for `format`, under the name that its weight has when it is not packed.
    pub fn is(&self, format: &'static str, reading: Reading<Decodable>) -> Option<Recognised> {
        let name = if self.is_parameter { self.codes.name.to_string() } else { [self.stem(), "weight"].concat() };
        Some(Recognised::new(format, name, reading))
    }

    /// Claims the module as one whose packing is unknown.
    pub fn is_unknown(&self, why: impl Into<String>) -> Option<Recognised> {
        self.is(super::UNKNOWN, Err(unknown(why)))
    }

    /// The same, because a setting has a `value` that is not known.
    pub fn has_unknown(&self, setting: &str, value: &str) -> Option<Recognised> {
        self.is_unknown(format!("its {setting} is {:?}", crate::human::clip(value, 60)))
    }
}
