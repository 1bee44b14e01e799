//! Reads a pickle as data. A name or a call in it stays a description: nothing is imported or run.

use std::collections::HashMap;

const MAX_OBJECTS: usize = 1 << 22;

/// An object's place in its [`Pickle`]. Objects refer to each other by it, so that sharing copies
/// nothing and nesting takes no stack.
pub(super) type Id = usize;

#[derive(Debug)]
pub(super) enum Object<'a> {
    Integer(i64),
    Text(&'a [u8]),
    /// A list or a tuple.
    Sequence(Vec<Id>),
    /// Keys and values by turns.
    Dict(Vec<Id>),
    /// A name within a module.
    Global(&'a [u8], &'a [u8]),
    /// A function and its arguments.
    Call(Id, Id),
    /// What is stored outside the pickle under this id.
    Persistent(Id),
    /// Anything that a chunk's reader has no use for.
    Other,
}

#[derive(Debug)]
pub(super) struct Pickle<'a> {
    objects: Vec<Object<'a>>,
    pub(super) root: Id,
}

impl<'a> Pickle<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, String> {
        let mut machine = Machine { rest: bytes, ..Machine::default() };
        loop {
            let at = bytes.len() - machine.rest.len();
            match machine.step() {
                Ok(Some(root)) => return Ok(Self { objects: machine.objects, root }),
                Ok(None) => {}
                Err(cause) => return Err(format!("byte {at} of its pickle: {cause}")),
            }
        }
    }

    pub(super) fn get(&self, id: Id) -> &Object<'a> {
        &self.objects[id]
    }

    pub(super) fn sequence(&self, id: Id) -> Option<&[Id]> {
        if let Object::Sequence(items) = self.get(id) { Some(items) } else { None }
    }

    pub(super) fn text(&self, id: Id) -> Option<&'a str> {
        if let Object::Text(text) = self.get(id) { str::from_utf8(text).ok() } else { None }
    }

    pub(super) fn count(&self, id: Id) -> Option<u64> {
        if let Object::Integer(number) = *self.get(id) { number.try_into().ok() } else { None }
    }

    /// Looks only at a dict's first entries. Otherwise a file in which many scenes are one huge dict
    /// would take quadratic time.
    pub(super) fn field(&self, dict: Id, key: &str) -> Option<Id> {
        let Object::Dict(entries) = self.get(dict) else { return None };
        let mut entries = entries.as_chunks().0.iter().take(256);
        entries.find(|&&[name, _]| self.text(name) == Some(key)).map(|&[_, value]| value)
    }
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    objects: Vec<Object<'a>>,
    stack: Vec<Id>,
    /// The stack's heights at each open mark.
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
    steps: usize,
}

type Outcome<T> = Result<T, String>;

impl<'a> Machine<'a> {
    /// One instruction of protocols 2 to 5. Gives the result at the last.
    fn step(&mut self) -> Outcome<Option<Id>> {
        self.steps += 1;
        if self.objects.len() > MAX_OBJECTS || self.steps > 4 * MAX_OBJECTS {
            return Err(format!("it is past the limit of {MAX_OBJECTS} objects"));
        }
        let code = self.take(1)?[0];
        if code == b'.' {
            return self.pop().map(Some);
        }
        match self.new_object(code)? {
            Some(object) => {
                self.stack.push(self.objects.len());
                self.objects.push(object);
            }
            None => self.rearrange(code)?,
        }
        Ok(None)
    }

    /// What an instruction makes, if it is one that makes something.
    fn new_object(&mut self, code: u8) -> Outcome<Option<Object<'a>>> {
        Ok(Some(match code {
            b'N' | 0x88 | 0x89 => Object::Other, // None, True, False
            b'G' => self.take(8).map(|_| Object::Other)?, // a float
            b'K' => Object::Integer(self.number(1)? as i64),
            b'M' => Object::Integer(self.number(2)? as i64),
            b'J' => Object::Integer((self.number(4)? as i32).into()),
            0x8a => long(self.counted(1)?),
            0x8c | b'U' => Object::Text(self.counted(1)?),
            b'X' | b'T' => Object::Text(self.counted(4)?),
            b'C' => self.counted(1).map(|_| Object::Other)?, // bytes
            b'B' => self.counted(4).map(|_| Object::Other)?,
            0x8e | 0x96 => self.counted(8).map(|_| Object::Other)?,
            0x8f => Object::Other, // a set
            0x91 => self.since_mark().map(|_| Object::Other)?,
            b']' | b')' => Object::Sequence(Vec::new()),
            b'}' => Object::Dict(Vec::new()),
            b't' | b'l' => Object::Sequence(self.since_mark()?),
            0x85..=0x87 => Object::Sequence(self.last(usize::from(code - 0x84))?),
            b'c' => Object::Global(self.line()?, self.line()?),
            0x93 => self.global_from_stack()?,
            b'R' | 0x81 => self.call()?,
            b'Q' => Object::Persistent(self.pop()?),
            _ => return Ok(None),
        }))
    }

    fn rearrange(&mut self, code: u8) -> Outcome<()> {
        match code {
            0x80 => self.take(1).map(drop), // the protocol
            0x95 => self.take(8).map(drop), // a frame's length
            b'(' => {
                self.marks.push(self.stack.len());
                Ok(())
            }
            b'q' => self.number(1).and_then(|key| self.remember(key)),
            b'r' => self.number(4).and_then(|key| self.remember(key)),
            0x94 => self.remember(self.memo.len() as u64),
            b'h' => self.number(1).and_then(|key| self.recall(key)),
            b'j' => self.number(4).and_then(|key| self.recall(key)),
            b'a' => self.last(1).and_then(|item| self.extend(item)),
            b's' => self.last(2).and_then(|entry| self.extend(entry)),
            b'e' | b'u' | 0x90 => self.since_mark().and_then(|items| self.extend(items)),
            b'b' => self.pop().map(drop), // an object's state
            _ => Err(format!("the instruction {code:#04x} is not supported")),
        }
    }

    fn take(&mut self, length: u64) -> Outcome<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(length as usize).ok_or("it is cut short")?;
        self.rest = rest;
        Ok(taken)
    }

    fn number(&mut self, bytes: u64) -> Outcome<u64> {
        Ok(self.take(bytes)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    /// Bytes that follow their length.
    fn counted(&mut self, length_bytes: u64) -> Outcome<&'a [u8]> {
        let length = self.number(length_bytes)?;
        self.take(length)
    }

    fn line(&mut self) -> Outcome<&'a [u8]> {
        let length = self.rest.iter().take_while(|&&byte| byte != b'\n').count();
        Ok(&self.take(length as u64 + 1)?[..length])
    }

    fn last(&mut self, count: usize) -> Outcome<Vec<Id>> {
        let start = self.stack.len().checked_sub(count).ok_or("the stack is too short")?;
        Ok(self.stack.split_off(start))
    }

    fn pop(&mut self) -> Outcome<Id> {
        Ok(self.stack.pop().ok_or("the stack is empty")?)
    }

    fn top(&self) -> Outcome<Id> {
        Ok(*self.stack.last().ok_or("the stack is empty")?)
    }

    fn since_mark(&mut self) -> Outcome<Vec<Id>> {
        match self.marks.pop() {
            Some(mark) if mark <= self.stack.len() => Ok(self.stack.split_off(mark)),
            _ => Err("there is no mark".into()),
        }
    }

    fn remember(&mut self, key: u64) -> Outcome<()> {
        self.memo.insert(key, self.top()?);
        Ok(())
    }

    fn recall(&mut self, key: u64) -> Outcome<()> {
        self.stack.push(*self.memo.get(&key).ok_or("it recalls what it has not stored")?);
        Ok(())
    }

    fn extend(&mut self, more: Vec<Id>) -> Outcome<()> {
        let container = self.top()?;
        if let Object::Sequence(items) | Object::Dict(items) = &mut self.objects[container] {
            items.extend(more);
        }
        Ok(())
    }

    fn global_from_stack(&mut self) -> Outcome<Object<'a>> {
        let names = self.last(2)?;
        match (&self.objects[names[0]], &self.objects[names[1]]) {
            (Object::Text(module), Object::Text(name)) => Ok(Object::Global(module, name)),
            _ => Err("a global's name is not text".into()),
        }
    }

    fn call(&mut self) -> Outcome<Object<'a>> {
        let arguments = self.pop()?;
        let function = self.pop()?;
        Ok(match self.objects[function] {
            Object::Global(b"collections", b"OrderedDict" | b"defaultdict") => {
                Object::Dict(Vec::new())
            }
            _ => Object::Call(function, arguments),
        })
    }
}

/// From two's complement, least significant byte first.
fn long(bytes: &[u8]) -> Object<'static> {
    let sign = if bytes.last().is_some_and(|&top| top >= 0x80) { -1 } else { 0 };
    match bytes.len() {
        ..=8 => {
            Object::Integer(bytes.iter().rev().fold(sign, |sum, &byte| sum << 8 | i64::from(byte)))
        }
        _ => Object::Other,
    }
}
