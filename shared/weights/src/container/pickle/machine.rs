//! The stack machine that pickle's opcodes drive, for the binary protocols 1 to 5.

use foldhash::HashMap;

use super::store::{Filling, Id, MAP_ENTRY_BYTES, Members, NO_STATE, Store, Value};
use super::{Pickle, PickleError};
use crate::container::little_endian;
use crate::limits;

/// Bytes in the name of a module or of something in it.
const LONGEST_NAME: usize = 1000;

#[derive(Default)]
struct Machine<'a> {
    bytes: &'a [u8],
    offset: usize,
    store: Store<'a>,
    stack: Vec<Id>,
    /// The height of the stack at each open `MARK`.
    marks: Vec<usize>,
    memo: Memo,
}

/// The values that a pickle has stored to refer to again. Python numbers them in order, but need not.
#[derive(Default)]
struct Memo {
    in_order: Vec<Id>,
    others: HashMap<usize, Id>,
}

impl Memo {
    fn len(&self) -> usize {
        self.in_order.len() + self.others.len()
    }

    fn get(&self, key: usize) -> Option<Id> {
        self.in_order.get(key).or_else(|| self.others.get(&key)).copied()
    }

    fn insert(&mut self, key: usize, id: Id) {
        if let Some(stored) = self.in_order.get_mut(key) {
            *stored = id;
        } else if key == self.in_order.len() && self.others.is_empty() {
            self.in_order.push(id);
        } else {
            self.others.insert(key, id);
        }
    }
}

type Outcome<T> = Result<T, PickleError>;

pub(super) fn run(bytes: &[u8]) -> Pickle<'_> {
    let mut machine = Machine { bytes, ..Machine::default() };
    let root = machine.run();
    Pickle { store: machine.store, root, length: machine.offset }
}

impl<'a> Machine<'a> {
    fn run(&mut self) -> Outcome<Id> {
        let most_bytes = limits::pickle_memory(self.bytes.len());
        while self.footprint() <= most_bytes {
            match self.take(1)?[0] {
                b'.' => return self.pop(), // STOP
                opcode => self.step(opcode)?,
            }
        }
        Err(PickleError::TooLong(most_bytes))
    }

    /// About the bytes of memory that it takes.
    fn footprint(&self) -> usize {
        let of_memo = size_of_val(&self.memo.in_order[..]) + self.memo.others.len() * MAP_ENTRY_BYTES;
        self.store.footprint() + of_memo + size_of_val(&self.stack[..]) + size_of_val(&self.marks[..])
    }

    /// Does an opcode that makes no new value, or else pushes the value that it makes.
    fn step(&mut self, opcode: u8) -> Outcome<()> {
        match opcode {
            0x80 => _ = self.take(1)?,                 // PROTO
            0x95 => _ = self.take(8)?,                 // FRAME
            b'(' => self.marks.push(self.stack.len()), // MARK
            b'0' => _ = self.pop()?,                   // POP
            b'1' => _ = self.sequence_to_mark()?,      // POP_MARK
            b'2' => self.stack.push(self.top()?),      // DUP
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let key = match opcode {
                    b'q' => self.number(1)? as usize,
                    b'r' => self.number(4)? as usize,
                    _ => self.memo.len(),
                };
                self.memo.insert(key, self.top()?);
            }
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let key = self.number(if opcode == b'h' { 1 } else { 4 })?;
                let id =
                    self.memo.get(key as usize).ok_or(self.damaged("it refers to a value that it never stored"))?;
                self.stack.push(id);
            }
            // APPEND, APPENDS, ADDITEMS
            b'a' | b'e' | 0x90 => {
                let start = if opcode == b'a' { self.start_of_last(1)? } else { self.close_mark()? };
                self.fill(start, Filling::Items, "it appends to something that is no list")?;
            }
            // SETITEM, SETITEMS
            b's' | b'u' => {
                let start = if opcode == b's' { self.start_of_last(2)? } else { self.close_mark()? };
                if !(self.stack.len() - start).is_multiple_of(2) {
                    return Err(self.damaged("a key has no value"));
                }
                self.fill(start, Filling::Entries, "it sets a key in something that is no dictionary")?;
            }
            // BUILD
            b'b' => {
                let (state, object) = (self.pop()?, self.top()?);
                let fault = self.damaged("it sets the state of something that is no object");
                self.store.set_state(object, state).ok_or(fault)?;
            }
            _ => {
                let value = self.make(opcode)?;
                self.stack.push(self.store.add(value));
            }
        }
        Ok(())
    }

    /// Moves the stack's values from `start` on into the container below them.
    fn fill(&mut self, start: usize, filling: Filling, fault: &'static str) -> Outcome<()> {
        let container = self.stack[self.start_of_last(self.stack.len() - start + 1)?];
        self.store.fill(container, filling, &self.stack[start..]).ok_or(self.damaged(fault))?;
        self.stack.truncate(start);
        Ok(())
    }

    fn make(&mut self, opcode: u8) -> Outcome<Value> {
        Ok(match opcode {
            b'N' => Value::None,
            0x88 => Value::Bool(true),
            0x89 => Value::Bool(false),
            b'K' => Value::Int(self.number(1)? as i64), // BININT1
            b'M' => Value::Int(self.number(2)? as i64), // BININT2
            b'J' => integer(self.take(4)?),             // BININT
            0x8a => self.long_integer(1)?,              // LONG1
            0x8b => self.long_integer(4)?,              // LONG4
            b'G' => Value::Float(f64::from_bits(self.number(8)?.swap_bytes())),
            // INT, which Python 2 wrote for numbers of more than 32 bits.
            b'I' => Value::Int(self.line()?.parse().map_err(|_| self.damaged("a number has other letters"))?),
            0x8c | b'U' => self.string(1)?,      // SHORT_BINUNICODE, SHORT_BINSTRING
            b'X' | b'T' => self.string(4)?,      // BINUNICODE, BINSTRING
            0x8d => self.string(8)?,             // BINUNICODE8
            b'C' => self.byte_string(1)?,        // SHORT_BINBYTES
            b'B' => self.byte_string(4)?,        // BINBYTES
            0x8e | 0x96 => self.byte_string(8)?, // BINBYTES8, BYTEARRAY8
            b')' | b']' | 0x8f => Value::Sequence(Members::NONE), // EMPTY_TUPLE, EMPTY_LIST, EMPTY_SET
            b't' | b'l' | 0x91 => self.sequence_to_mark()?, // TUPLE, LIST, FROZENSET
            0x85..=0x87 => self.sequence_from(self.start_of_last(usize::from(opcode - 0x84))?), // TUPLE1 to TUPLE3
            b'}' => Value::Dict(Members::NONE),
            b'Q' => Value::Persistent(self.pop()?), // BINPERSID
            // GLOBAL
            b'c' => self.import()?,
            // STACK_GLOBAL
            0x93 => {
                let (name, module) = (self.pop_name()?, self.pop_name()?);
                self.store.new_import(module, name)
            }
            // REDUCE, NEWOBJ
            b'R' | 0x81 => self.pop_call()?,
            // NEWOBJ_EX, whose keyword arguments are kept as the object's first state.
            0x92 => {
                let (keywords, arguments, function) = (self.pop()?, self.pop()?, self.pop()?);
                Value::Call { function, arguments, state: keywords }
            }
            // OBJ
            b'o' => {
                let start = self.close_mark()?;
                let function = *self.stack.get(start).ok_or(self.damaged("an object has no class"))?;
                let arguments = self.sequence_from(start + 1);
                self.stack.pop();
                Value::Call { function, arguments: self.store.add(arguments), state: NO_STATE }
            }
            // INST
            b'i' => {
                let [function, arguments] = [self.import()?, self.sequence_to_mark()?].map(|it| self.store.add(it));
                Value::Call { function, arguments, state: NO_STATE }
            }
            other => return Err(PickleError::UnknownOpcode(other)),
        })
    }

    fn damaged(&self, cause: &'static str) -> PickleError {
        PickleError::Damaged { offset: self.offset, cause }
    }

    fn take(&mut self, length: u64) -> Outcome<&'a [u8]> {
        let rest = &self.bytes[self.offset..];
        let taken = usize::try_from(length).ok().and_then(|length| rest.get(..length)).ok_or(PickleError::Cut)?;
        self.offset += taken.len();
        Ok(taken)
    }

    fn number(&mut self, width: u64) -> Outcome<u64> {
        self.take(width).map(little_endian)
    }

    /// The bytes after a length of this `width`.
    fn counted(&mut self, width: u64) -> Outcome<&'a [u8]> {
        let length = self.number(width)?;
        self.take(length)
    }

    fn string(&mut self, width: u64) -> Outcome<Value> {
        let bytes = self.counted(width)?;
        Ok(match str::from_utf8(bytes) {
            Ok(text) => self.store.new_text(text),
            Err(_) => self.store.new_bytes(bytes),
        })
    }

    fn byte_string(&mut self, width: u64) -> Outcome<Value> {
        let bytes = self.counted(width)?;
        Ok(self.store.new_bytes(bytes))
    }

    fn long_integer(&mut self, width: u64) -> Outcome<Value> {
        let bytes = self.counted(width)?;
        Ok(if bytes.len() <= 8 { integer(bytes) } else { self.store.new_bytes(bytes) })
    }

    fn import(&mut self) -> Outcome<Value> {
        let (module, name) = (self.line()?, self.line()?);
        Ok(self.store.new_import(module, name))
    }

    fn line(&mut self) -> Outcome<&'a str> {
        let rest = &self.bytes[self.offset..];
        let length = match rest.iter().take(LONGEST_NAME).position(|&byte| byte == b'\n') {
            Some(length) => length,
            None if rest.len() < LONGEST_NAME => return Err(PickleError::Cut),
            None => return Err(self.damaged("a name has no end")),
        };
        self.offset += length + 1;
        str::from_utf8(&rest[..length]).map_err(|_| self.damaged("a name is not text"))
    }

    /// Where the last `count` values start. Those below an open mark are out of reach.
    fn start_of_last(&self, count: usize) -> Outcome<usize> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let start = self.stack.len().checked_sub(count).filter(|&start| start >= floor);
        start.ok_or(self.damaged("it takes a value that is not there"))
    }

    fn top(&self) -> Outcome<Id> {
        Ok(self.stack[self.start_of_last(1)?])
    }

    fn pop(&mut self) -> Outcome<Id> {
        let id = self.top()?;
        self.stack.pop();
        Ok(id)
    }

    /// Where the values after the last mark start.
    fn close_mark(&mut self) -> Outcome<usize> {
        self.marks.pop().ok_or(self.damaged("it closes a list that it never opened"))
    }

    /// Takes the stack's values from `start` on.
    fn sequence_from(&mut self, start: usize) -> Value {
        let sequence = self.store.new_sequence(&self.stack[start..]);
        self.stack.truncate(start);
        sequence
    }

    fn sequence_to_mark(&mut self) -> Outcome<Value> {
        self.close_mark().map(|start| self.sequence_from(start))
    }

    fn pop_name(&mut self) -> Outcome<&'a str> {
        let id = self.pop()?;
        match self.store.value(id) {
            Value::Text(name) if self.store.text(name).len() <= LONGEST_NAME => Ok(self.store.text(name)),
            _ => Err(self.damaged("it imports something that is no name")),
        }
    }

    fn pop_call(&mut self) -> Outcome<Value> {
        let (arguments, function) = (self.pop()?, self.pop()?);
        Ok(Value::Call { function, arguments, state: NO_STATE })
    }
}

/// A little-endian integer in two's complement, of at most eight bytes.
fn integer(bytes: &[u8]) -> Value {
    let unused_bits = 64 - 8 * bytes.len().max(1);
    Value::Int((little_endian(bytes) << unused_bits) as i64 >> unused_bits)
}
