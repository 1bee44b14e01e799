//! The grammar. Whatever the text, it gives a tree or an error, within the limits below.

use super::lexer::{self, Token};
use super::syntax::{
    Extent, Function, Instruction, Module, Operand, Space, Statement, Type, Variable,
};
use crate::error::{Result, fail};

const MAX_SOURCE_BYTES: usize = 64 << 20;
const MAX_NESTED_BLOCKS: usize = 64;
/// For an array's length, a count of registers and an alignment.
const MAX_SIZE: u64 = 1 << 20;

pub(crate) fn parse(source: &str) -> Result<Module> {
    if source.len() > MAX_SOURCE_BYTES {
        fail!(InvalidPtx, "the PTX is longer than {MAX_SOURCE_BYTES} bytes");
    }
    let mut parser = Parser { tokens: lexer::tokens(source)?, position: 0 };
    if parser.peek() != ".version" {
        fail!(InvalidPtx, "this is not PTX; was the module left out of the build?");
    }
    parser.module().map_err(|error| error.at(format!("PTX line {}", parser.line())))
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
}

impl<'a> Parser<'a> {
    fn module(&mut self) -> Result<Module> {
        let mut module = Module { variables: Vec::new(), functions: Vec::new() };
        while self.position < self.tokens.len() {
            match self.peek() {
                ".version" | ".target" | ".address_size" | ".file" => self.skip_line(),
                ".visible" | ".extern" | ".weak" => self.position += 1,
                ".entry" | ".func" => module.functions.extend(self.function()?),
                // Debugging information, which comes last.
                ".section" => break,
                _ => module.variables.extend(self.declaration()?),
            }
        }
        Ok(module)
    }

    /// Gives nothing for a declaration with no body.
    fn function(&mut self) -> Result<Option<Function>> {
        let mut function = Function { is_kernel: self.next()? == ".entry", ..Function::default() };
        function.results = self.parameters()?;
        function.name = self.name()?;
        function.parameters = self.parameters()?;
        loop {
            match self.next()? {
                ";" => return Ok(None),
                "{" => break,
                ".maxntid" => function.max_threads = Some(self.thread_count()?),
                ".minnctapersm" | ".maxnreg" => _ = self.integer()?,
                ".noreturn" => {}
                other => fail!(InvalidPtx, "{other} is not modelled"),
            }
        }
        function.body = self.block(0)?;
        Ok(Some(function))
    }

    fn thread_count(&mut self) -> Result<u64> {
        let mut threads = self.integer()?;
        while self.take(",") {
            threads = threads.saturating_mul(self.integer()?);
        }
        Ok(threads)
    }

    fn parameters(&mut self) -> Result<Vec<Variable>> {
        let mut parameters = Vec::new();
        if self.take("(") {
            while !self.take(")") {
                let attributes = self.attributes()?;
                parameters.push(self.variable(attributes)?);
                self.take(",");
            }
        }
        Ok(parameters)
    }

    /// The statements up to a closing brace.
    fn block(&mut self, depth: usize) -> Result<Vec<Statement>> {
        if depth == MAX_NESTED_BLOCKS {
            fail!(InvalidPtx, "more than {MAX_NESTED_BLOCKS} blocks are nested");
        }
        let mut statements = Vec::new();
        while !self.take("}") {
            if self.take("{") {
                statements.push(Statement::Block(self.block(depth + 1)?));
            } else if self.peek() == ".loc" {
                self.skip_line();
            } else if self.peek() == ".pragma" {
                while self.next()? != ";" {}
            } else if self.peek().starts_with('.') {
                statements.extend(self.declaration()?.into_iter().map(Statement::Declaration));
            } else if self.is_at_label() {
                statements.push(Statement::Label(self.name()?));
                self.expect(":")?;
            } else {
                statements.push(Statement::Instruction(self.instruction()?));
            }
        }
        Ok(statements)
    }

    fn is_at_label(&self) -> bool {
        self.tokens.get(self.position + 1).is_some_and(|token| token.text == ":")
    }

    fn declaration(&mut self) -> Result<Vec<Variable>> {
        let attributes = self.attributes()?;
        let mut variables = vec![self.variable(attributes)?];
        while self.take(",") {
            variables.push(self.variable(attributes)?);
        }
        self.expect(";")?;
        Ok(variables)
    }

    fn attributes(&mut self) -> Result<Attributes> {
        let space = self.directive(Space::NAMES)?;
        let mut alignment = 1;
        if self.take(".align") {
            alignment = self.size()?;
        }
        let element = self.directive(Type::NAMES)?;
        // These describe what a pointer points at, and not the pointer.
        if self.take(".ptr") {
            self.take(".global");
            if self.take(".align") {
                self.size()?;
            }
        }
        Ok(Attributes { space, element, alignment: alignment.max(element.bytes()) })
    }

    fn variable(&mut self, attributes: Attributes) -> Result<Variable> {
        let Attributes { space, element, alignment } = attributes;
        let name = self.name()?;
        let mut extent = Extent::Single;
        if self.take("<") {
            extent = Extent::Numbered(self.size()?);
            self.expect(">")?;
        } else if self.take("[") {
            extent = if self.peek() == "]" { Extent::Unsized } else { Extent::Array(self.size()?) };
            self.expect("]")?;
        }
        let initial_bytes = if self.take("=") { self.initial_bytes(element)? } else { Vec::new() };
        Ok(Variable { name, space, element, alignment, extent, initial_bytes })
    }

    fn initial_bytes(&mut self, element: Type) -> Result<Vec<u8>> {
        let values = match self.operand()? {
            Operand::List(values) => values,
            value => vec![value],
        };
        let mut bytes = Vec::new();
        for value in values {
            let bits = match value {
                Operand::Integer(bits) => bits,
                Operand::F32(number) => number.to_bits().into(),
                Operand::F64(number) => number.to_bits(),
                other => fail!(InvalidPtx, "the initial value {other:?} is not modelled"),
            };
            bytes.extend(&bits.to_le_bytes()[..element.bytes()]);
        }
        Ok(bytes)
    }

    fn instruction(&mut self) -> Result<Instruction> {
        let line = self.line();
        let guard = if self.take("@") { Some(self.scalar()?) } else { None };
        let opcode = self.name()?;
        let mut operands = Vec::new();
        while !self.take(";") {
            if !operands.is_empty() {
                self.expect(",")?;
            }
            operands.push(self.operand()?);
        }
        Ok(Instruction { line, guard, opcode, operands })
    }

    fn operand(&mut self) -> Result<Operand> {
        if self.take("{") {
            return self.list("}");
        }
        if self.take("(") {
            return self.list(")");
        }
        if self.take("[") {
            let base = self.scalar()?;
            let offset = if self.take("+") { self.integer()? } else { 0 };
            self.expect("]")?;
            return Ok(Operand::Address(Box::new(base), offset));
        }
        let first = self.scalar()?;
        if self.take("|") {
            return Ok(Operand::Pair(Box::new(first), Box::new(self.scalar()?)));
        }
        Ok(first)
    }

    fn list(&mut self, closing: &str) -> Result<Operand> {
        let mut items = Vec::new();
        while !self.take(closing) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(self.scalar()?);
        }
        Ok(Operand::List(items))
    }

    fn scalar(&mut self) -> Result<Operand> {
        if self.take("!") {
            return Ok(Operand::Negated(self.name()?));
        }
        let is_negative = self.take("-");
        if !is_negative && !self.peek().starts_with(|first: char| first.is_ascii_digit()) {
            return Ok(Operand::Name(self.name()?));
        }
        let text = self.next()?;
        match (number(text), is_negative) {
            (Some(number), false) => Ok(number),
            (Some(Operand::Integer(value)), true) => Ok(Operand::Integer(value.wrapping_neg())),
            (Some(Operand::F64(value)), true) => Ok(Operand::F64(-value)),
            _ => fail!(InvalidPtx, "{text} is not a number"),
        }
    }

    fn integer(&mut self) -> Result<u64> {
        match self.scalar()? {
            Operand::Integer(value) => Ok(value),
            other => fail!(InvalidPtx, "expected an integer, found {other:?}"),
        }
    }

    fn size(&mut self) -> Result<usize> {
        let size = self.integer()?;
        if size > MAX_SIZE {
            fail!(InvalidPtx, "the size {size} is above {MAX_SIZE}");
        }
        Ok(size as usize)
    }

    fn name(&mut self) -> Result<String> {
        let text = self.next()?;
        if !text.bytes().next().is_some_and(lexer::is_in_word) {
            fail!(InvalidPtx, "expected a name, found {text}");
        }
        Ok(text.to_owned())
    }

    fn directive<T: Copy>(&mut self, names: &[(&str, T)]) -> Result<T> {
        let text = self.next()?;
        match names.iter().find(|(name, _)| text.strip_prefix('.') == Some(name)) {
            Some(&(_, meaning)) => Ok(meaning),
            None => fail!(InvalidPtx, "{text} is not modelled here"),
        }
    }

    /// The next token, which is empty at the end.
    fn peek(&self) -> &'a str {
        self.tokens.get(self.position).map_or("", |token| token.text)
    }

    fn next(&mut self) -> Result<&'a str> {
        let Some(token) = self.tokens.get(self.position) else {
            fail!(InvalidPtx, "the PTX ends too early");
        };
        self.position += 1;
        Ok(token.text)
    }

    fn take(&mut self, text: &str) -> bool {
        let is_next = self.peek() == text;
        self.position += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if !self.take(text) {
            fail!(InvalidPtx, "expected {text}, found {:?}", self.peek());
        }
        Ok(())
    }

    fn line(&self) -> u32 {
        self.tokens.get(self.position).or(self.tokens.last()).map_or(1, |token| token.line)
    }

    /// For the directives that end with their line, and not with a semicolon.
    fn skip_line(&mut self) {
        let line = self.line();
        while self.tokens.get(self.position).is_some_and(|token| token.line == line) {
            self.position += 1;
        }
    }
}

/// What the variables of one declaration have in common.
#[derive(Clone, Copy)]
struct Attributes {
    space: Space,
    element: Type,
    alignment: usize,
}

fn number(text: &str) -> Option<Operand> {
    let text = text.trim_end_matches('U');
    Some(match text.split_at_checked(2) {
        Some(("0f" | "0F", bits)) => {
            Operand::F32(f32::from_bits(u32::from_str_radix(bits, 16).ok()?))
        }
        Some(("0d" | "0D", bits)) => {
            Operand::F64(f64::from_bits(u64::from_str_radix(bits, 16).ok()?))
        }
        Some(("0x" | "0X", digits)) => Operand::Integer(u64::from_str_radix(digits, 16).ok()?),
        _ if text.contains('.') => Operand::F64(text.parse().ok()?),
        _ if text.starts_with('0') => Operand::Integer(u64::from_str_radix(text, 8).ok()?),
        _ => Operand::Integer(text.parse().ok()?),
    })
}
