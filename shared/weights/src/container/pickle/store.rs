//! Holds the values of a pickle in little memory: the metadata of a save by 1,024 ranks has tens of millions.
//!
//! A value takes 16 bytes, and a small number none. The members of most containers lie in one list.

use foldhash::HashMap;

/// A value's position in its pickle, or a small number itself.
pub(super) type Id = u32;

/// The bit that marks an id as a small number. The limit on memory keeps all positions below it.
const SMALL_NUMBER: Id = 1 << 31;

/// The state of an object that has none.
pub(super) const NO_STATE: Id = SMALL_NUMBER - 1;

/// About what an entry of a hash map takes, with its share of the spare room.
pub(super) const MAP_ENTRY_BYTES: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// This and the next two hold a position in the store's list of their kind.
    Text(u32),
    /// Also an integer of more than 64 bits, and a string that is not UTF-8.
    Bytes(u32),
    /// The module. The name is the next text.
    Import(u32),
    /// A tuple, list or set.
    Sequence(Members),
    /// Keys and values by turns.
    Dict(Members),
    /// A reference to something that is kept outside the pickle.
    Persistent(Id),
    /// The object that a call would return.
    Call {
        function: Id,
        arguments: Id,
        state: Id,
    },
}

/// Where the members of a container are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Members {
    /// In the store's one list, as long as they have all come at once.
    Packed { start: u32, length: u32 },
    /// In a list of their own.
    Growing(u32),
}

/// The two ways in which a container is filled.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Filling {
    Items,
    Entries,
}

#[derive(Default)]
pub(super) struct Store<'a> {
    values: Vec<Value>,
    texts: Vec<&'a str>,
    bytes: Vec<&'a [u8]>,
    packed: Vec<Id>,
    growing: Vec<Vec<Id>>,
    growing_bytes: usize,
    /// What the few objects hold that are filled as a list or a dictionary is.
    of_objects: HashMap<(Id, Filling), Members>,
}

impl Members {
    pub const NONE: Self = Self::Packed { start: 0, length: 0 };
}

impl<'a> Store<'a> {
    /// About the bytes of memory that it takes.
    pub fn footprint(&self) -> usize {
        let of_strings = size_of_val(&self.texts[..]) + size_of_val(&self.bytes[..]);
        let of_members = size_of_val(&self.packed[..]) + self.growing_bytes + self.of_objects.len() * MAP_ENTRY_BYTES;
        size_of_val(&self.values[..]) + of_strings + of_members
    }

    /// All values but the small numbers.
    pub fn ids(&self) -> std::ops::Range<Id> {
        0..self.values.len() as Id
    }

    pub fn add(&mut self, value: Value) -> Id {
        if let Value::Int(number) = value
            && (0..i64::from(SMALL_NUMBER)).contains(&number)
        {
            return number as Id | SMALL_NUMBER;
        }
        self.values.push(value);
        self.values.len() as Id - 1
    }

    pub fn value(&self, id: Id) -> Value {
        if id & SMALL_NUMBER == 0 { self.values[id as usize] } else { Value::Int((id ^ SMALL_NUMBER).into()) }
    }

    pub fn new_text(&mut self, text: &'a str) -> Value {
        self.texts.push(text);
        Value::Text(self.texts.len() as u32 - 1)
    }

    pub fn new_import(&mut self, module: &'a str, name: &'a str) -> Value {
        self.texts.extend([module, name]);
        Value::Import(self.texts.len() as u32 - 2)
    }

    pub fn new_bytes(&mut self, bytes: &'a [u8]) -> Value {
        self.bytes.push(bytes);
        Value::Bytes(self.bytes.len() as u32 - 1)
    }

    pub fn new_sequence(&mut self, items: &[Id]) -> Value {
        Value::Sequence(self.extended(Members::NONE, items))
    }

    pub fn text(&self, position: u32) -> &'a str {
        self.texts[position as usize]
    }

    pub fn bytes(&self, position: u32) -> &'a [u8] {
        self.bytes[position as usize]
    }

    /// `None` unless `id` is a container that can be filled so.
    fn place_of_members(&self, id: Id, filling: Filling) -> Option<Members> {
        match (self.value(id), filling) {
            (Value::Sequence(members), Filling::Items) | (Value::Dict(members), Filling::Entries) => Some(members),
            (Value::Call { .. }, _) => Some(self.of_objects.get(&(id, filling)).copied().unwrap_or(Members::NONE)),
            _ => None,
        }
    }

    fn listed(&self, members: Members) -> &[Id] {
        match members {
            Members::Packed { start, length } => &self.packed[start as usize..][..length as usize],
            Members::Growing(list) => &self.growing[list as usize],
        }
    }

    pub fn members(&self, id: Id, filling: Filling) -> &[Id] {
        self.place_of_members(id, filling).map_or(&[], |members| self.listed(members))
    }

    /// `None` unless `id` is a container that can be filled so.
    pub fn fill(&mut self, id: Id, filling: Filling, more: &[Id]) -> Option<()> {
        let members = self.place_of_members(id, filling)?;
        let members = self.extended(members, more);
        match &mut self.values[id as usize] {
            Value::Sequence(own) | Value::Dict(own) => *own = members,
            _ => _ = self.of_objects.insert((id, filling), members),
        }
        Some(())
    }

    fn extended(&mut self, members: Members, more: &[Id]) -> Members {
        match members {
            Members::Packed { length: 0, .. } => {
                let start = self.packed.len() as u32;
                self.packed.extend_from_slice(more);
                Members::Packed { start, length: more.len() as u32 }
            }
            Members::Packed { .. } => {
                let list = [self.listed(members), more].concat();
                self.growing_bytes += 2 * size_of_val(&list) + size_of_val(&list[..]);
                self.growing.push(list);
                Members::Growing(self.growing.len() as u32 - 1)
            }
            Members::Growing(list) => {
                self.growing_bytes += size_of_val(more);
                self.growing[list as usize].extend_from_slice(more);
                members
            }
        }
    }

    /// `None` unless `id` is an object.
    pub fn set_state(&mut self, id: Id, new_state: Id) -> Option<()> {
        let Value::Call { state, .. } = self.values.get_mut(id as usize)? else { return None };
        *state = new_state;
        Some(())
    }
}

const _: () = assert!(size_of::<Value>() == 16);
