//! Puts like functions of the viewer side by side, which makes it 2% smaller after compression.
//! `wasm-bindgen` orders them by length, and so scatters the copies of one generic function.

use std::convert::Infallible;

use anyhow::Result;
use wasm_encoder::reencode::{self, Reencode};
use wasm_encoder::{CodeSection, FunctionSection, Module};
use wasmparser::{CodeSectionReader, FunctionSectionReader, Parser, Payload, TypeRef};

type Reencoded<T> = Result<T, reencode::Error<Infallible>>;

/// The same `module`, with its functions in the order of their bytes.
pub fn arranged(module: &[u8]) -> Result<Vec<u8>> {
    let (mut imported, mut bodies) = (0, Vec::new());
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    imported += u32::from(matches!(import?.ty, TypeRef::Func(_)));
                }
            }
            Payload::CodeSectionEntry(body) => bodies.push(body.as_bytes()),
            _ => {}
        }
    }
    let mut order: Vec<usize> = (0..bodies.len()).collect();
    order.sort_by_key(|&position| bodies[position]);

    // Imported functions have the first indexes, and keep them.
    let mut new_indexes: Vec<u32> = (0..imported + order.len() as u32).collect();
    for (new_index, &position) in (imported..).zip(&order) {
        new_indexes[imported as usize + position] = new_index;
    }
    let mut arranged = Module::new();
    Arrangement { order, new_indexes }.parse_core_module(&mut arranged, Parser::new(0), module)?;
    Ok(arranged.finish())
}

struct Arrangement {
    /// The old positions of the module's own functions, in their new order.
    order: Vec<usize>,
    /// By old index.
    new_indexes: Vec<u32>,
}

impl Reencode for Arrangement {
    type Error = Infallible;

    fn function_index(&mut self, old: u32) -> Reencoded<u32> {
        Ok(self.new_indexes[old as usize])
    }

    fn parse_function_section(&mut self, new: &mut FunctionSection, old: FunctionSectionReader) -> Reencoded<()> {
        let types = old.into_iter().collect::<Result<Vec<_>, _>>()?;
        for &position in &self.order {
            new.function(types[position]);
        }
        Ok(())
    }

    fn parse_code_section(&mut self, new: &mut CodeSection, old: CodeSectionReader) -> Reencoded<()> {
        let bodies = old.into_iter().collect::<Result<Vec<_>, _>>()?;
        self.order.clone().into_iter().try_for_each(|position| self.parse_function_body(new, bodies[position].clone()))
    }
}
