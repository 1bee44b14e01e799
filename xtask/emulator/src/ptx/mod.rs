//! Reads PTX into a syntax tree. It knows the grammar, and no instruction's meaning.

mod lexer;
mod parser;
mod syntax;

pub(crate) use parser::parse;
pub(crate) use syntax::{
    Extent, Function, Instruction, Module, Operand, Space, Statement, Type, Variable,
};
