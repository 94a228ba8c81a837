//! The stack machine that pickle's opcodes drive, for the binary protocols 1 to 5.

use foldhash::HashMap;

use super::{Call, Id, Pickle, PickleError, Value};
use crate::container::little_endian;
use crate::limits;

/// Bytes in the name of a module or of something in it.
const LONGEST_NAME: usize = 1000;

#[derive(Default)]
struct Machine<'a> {
    bytes: &'a [u8],
    offset: usize,
    values: Vec<Value<'a>>,
    stack: Vec<Id>,
    /// The height of the stack at each open `MARK`.
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

type Outcome<T> = Result<T, PickleError>;

pub(super) fn run(bytes: &[u8]) -> Pickle<'_> {
    let mut machine = Machine { bytes, ..Machine::default() };
    let root = machine.run();
    Pickle { values: machine.values, root, length: machine.offset }
}

impl<'a> Machine<'a> {
    fn run(&mut self) -> Outcome<Id> {
        while self.values.len() + self.memo.len() + self.stack.len() + self.marks.len() <= limits::PICKLE_VALUES {
            match self.take(1)?[0] {
                b'.' => return self.pop(), // STOP
                opcode => self.step(opcode)?,
            }
        }
        Err(PickleError::TooLong)
    }

    /// Does an opcode that makes no new value, or else pushes the value that it makes.
    fn step(&mut self, opcode: u8) -> Outcome<()> {
        match opcode {
            0x80 => _ = self.take(1)?,                 // PROTO
            0x95 => _ = self.take(8)?,                 // FRAME
            b'(' => self.marks.push(self.stack.len()), // MARK
            b'0' => _ = self.pop()?,                   // POP
            b'1' => _ = self.pop_to_mark()?,           // POP_MARK
            b'2' => self.stack.push(self.top()?),      // DUP
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let key = match opcode {
                    b'q' => self.number(1)?,
                    b'r' => self.number(4)?,
                    _ => self.memo.len() as u64,
                };
                self.memo.insert(key, self.top()?);
            }
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let key = self.number(if opcode == b'h' { 1 } else { 4 })?;
                let id = self.memo.get(&key).ok_or(self.damaged("it refers to a value that it never stored"))?;
                self.stack.push(*id);
            }
            // APPEND, APPENDS, ADDITEMS
            b'a' | b'e' | 0x90 => {
                let items = if opcode == b'a' { self.pop_many(1)? } else { self.pop_to_mark()? };
                match self.top_value()? {
                    Value::Sequence(own) => own.extend(items),
                    Value::Call(call) => call.items.extend(items),
                    _ => return Err(self.damaged("it appends to something that is no list")),
                }
            }
            // SETITEM, SETITEMS
            b's' | b'u' => {
                let items = if opcode == b's' { self.pop_many(2)? } else { self.pop_to_mark()? };
                let (entries, []) = items.as_chunks::<2>() else { return Err(self.damaged("a key has no value")) };
                match self.top_value()? {
                    Value::Dict(own) => own.extend(entries),
                    Value::Call(call) => call.entries.extend(entries),
                    _ => return Err(self.damaged("it sets a key in something that is no dictionary")),
                }
            }
            // BUILD
            b'b' => {
                let state = self.pop()?;
                match self.top_value()? {
                    Value::Call(call) => call.state = Some(state),
                    _ => return Err(self.damaged("it sets the state of something that is no object")),
                }
            }
            _ => {
                let value = self.make(opcode)?;
                let id = self.add(value);
                self.stack.push(id);
            }
        }
        Ok(())
    }

    fn make(&mut self, opcode: u8) -> Outcome<Value<'a>> {
        Ok(match opcode {
            b'N' => Value::None,
            0x88 => Value::Bool(true),
            0x89 => Value::Bool(false),
            b'K' => Value::Int(self.number(1)? as i64), // BININT1
            b'M' => Value::Int(self.number(2)? as i64), // BININT2
            b'J' => integer(self.take(4)?),             // BININT
            0x8a => integer(self.counted(1)?),          // LONG1
            0x8b => integer(self.counted(4)?),          // LONG4
            b'G' => Value::Float(f64::from_bits(self.number(8)?.swap_bytes())),
            // INT, which Python 2 wrote for numbers of more than 32 bits.
            b'I' => Value::Int(self.line()?.parse().map_err(|_| self.damaged("a number has other letters"))?),
            0x8c | b'U' => string(self.counted(1)?), // SHORT_BINUNICODE, SHORT_BINSTRING
            b'X' | b'T' => string(self.counted(4)?), // BINUNICODE, BINSTRING
            0x8d => string(self.counted(8)?),        // BINUNICODE8
            b'C' => Value::Bytes(self.counted(1)?),  // SHORT_BINBYTES
            b'B' => Value::Bytes(self.counted(4)?),  // BINBYTES
            0x8e | 0x96 => Value::Bytes(self.counted(8)?), // BINBYTES8, BYTEARRAY8
            b')' | b']' | 0x8f => Value::Sequence(Vec::new()), // EMPTY_TUPLE, EMPTY_LIST, EMPTY_SET
            b't' | b'l' | 0x91 => Value::Sequence(self.pop_to_mark()?), // TUPLE, LIST, FROZENSET
            0x85..=0x87 => Value::Sequence(self.pop_many(usize::from(opcode - 0x84))?), // TUPLE1 to TUPLE3
            b'}' => Value::Dict(Vec::new()),
            b'Q' => Value::Persistent(self.pop()?), // BINPERSID
            // GLOBAL
            b'c' => Value::Import([self.line()?, self.line()?].into()),
            // STACK_GLOBAL
            0x93 => {
                let (name, module) = (self.pop_name()?, self.pop_name()?);
                Value::Import([module, name].into())
            }
            // REDUCE, NEWOBJ
            b'R' | 0x81 => self.pop_call()?,
            // NEWOBJ_EX, whose keyword arguments are kept as the object's first state.
            0x92 => {
                let (keywords, arguments, function) = (self.pop()?, self.pop()?, self.pop()?);
                call(function, arguments, Some(keywords))
            }
            // OBJ
            b'o' => {
                let items = self.pop_to_mark()?;
                let (&class, arguments) = items.split_first().ok_or(self.damaged("an object has no class"))?;
                call(class, self.add(Value::Sequence(arguments.to_vec())), None)
            }
            // INST
            b'i' => {
                let class = Value::Import([self.line()?, self.line()?].into());
                let (class, arguments) = (self.add(class), self.pop_to_mark()?);
                call(class, self.add(Value::Sequence(arguments)), None)
            }
            other => return Err(PickleError::UnknownOpcode(other)),
        })
    }

    fn damaged(&self, cause: &'static str) -> PickleError {
        PickleError::Damaged { offset: self.offset, cause }
    }

    fn add(&mut self, value: Value<'a>) -> Id {
        self.values.push(value);
        self.values.len() as Id - 1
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

    fn top_value(&mut self) -> Outcome<&mut Value<'a>> {
        let id = self.top()?;
        Ok(&mut self.values[id as usize])
    }

    fn pop(&mut self) -> Outcome<Id> {
        let id = self.top()?;
        self.stack.pop();
        Ok(id)
    }

    fn pop_many(&mut self, count: usize) -> Outcome<Vec<Id>> {
        let start = self.start_of_last(count)?;
        Ok(self.stack.drain(start..).collect())
    }

    fn pop_to_mark(&mut self) -> Outcome<Vec<Id>> {
        let start = self.marks.pop().ok_or(self.damaged("it closes a list that it never opened"))?;
        Ok(self.stack.drain(start..).collect())
    }

    fn pop_name(&mut self) -> Outcome<&'a str> {
        let id = self.pop()?;
        match self.values[id as usize] {
            Value::Text(name) if name.len() <= LONGEST_NAME => Ok(name),
            _ => Err(self.damaged("it imports something that is no name")),
        }
    }

    fn pop_call(&mut self) -> Outcome<Value<'a>> {
        let (arguments, function) = (self.pop()?, self.pop()?);
        Ok(call(function, arguments, None))
    }
}

fn call(function: Id, arguments: Id, state: Option<Id>) -> Value<'static> {
    Value::Call(Box::new(Call { function, arguments, state, items: Vec::new(), entries: Vec::new() }))
}

fn string(bytes: &[u8]) -> Value<'_> {
    str::from_utf8(bytes).map_or(Value::Bytes(bytes), Value::Text)
}

/// A little-endian integer in two's complement.
fn integer(bytes: &[u8]) -> Value<'_> {
    match bytes.len() {
        0 => Value::Int(0),
        length @ 1..=8 => {
            let unused_bits = 64 - 8 * length;
            Value::Int((little_endian(bytes) << unused_bits) as i64 >> unused_bits)
        }
        _ => Value::Bytes(bytes),
    }
}
