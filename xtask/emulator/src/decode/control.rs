//! Branches and calls.

use super::Decoder;
use super::modifiers::Modifiers;
use super::symbols::{Label, Scope};
use crate::error::{Result, fail};
use crate::program::{Action, Guard};
use crate::ptx::{Operand, Variable};

/// Calls are inlined, so recursion ends here.
const MAX_NESTED_CALLS: usize = 8;

impl Decoder<'_> {
    pub(super) fn branch(&mut self, modifiers: &mut Modifiers, operands: &[Operand]) -> Result<()> {
        modifiers.ignore(&["uni"]);
        let [Operand::Name(target)] = operands else {
            fail!(InvalidPtx, "expected a label");
        };
        self.jump(self.label(target)?);
        Ok(())
    }

    pub(super) fn leave(&mut self, name: &str, modifiers: &mut Modifiers) -> Result<()> {
        modifiers.ignore(&["uni"]);
        match (name, self.returns.last()) {
            ("trap", _) => self.emit(Action::Trap),
            ("ret", Some(&after_call)) => self.jump(after_call),
            _ => self.emit(Action::Exit),
        }
        Ok(())
    }

    pub(super) fn call(&mut self, modifiers: &mut Modifiers, operands: &[Operand]) -> Result<()> {
        modifiers.ignore(&["uni"]);
        let (results, rest) = match operands {
            [Operand::List(results), rest @ ..] => (results.as_slice(), rest),
            rest => (&[][..], rest),
        };
        let (name, arguments) = match rest {
            [Operand::Name(name)] => (name, &[][..]),
            [Operand::Name(name), Operand::List(arguments)] => (name, arguments.as_slice()),
            _ => fail!(InvalidPtx, "only direct calls are modelled"),
        };
        if name == "__assertfail" {
            self.emit(Action::Trap);
            return Ok(());
        }
        let module = self.module;
        let Some(function) = module.functions.iter().find(|function| function.name == *name) else {
            fail!(InvalidPtx, "the function {name} is not modelled");
        };
        if self.returns.len() == MAX_NESTED_CALLS {
            fail!(InvalidPtx, "more than {MAX_NESTED_CALLS} calls are nested");
        }

        let mut scope = Scope::new();
        self.bind(&mut scope, &function.results, results)?;
        self.bind(&mut scope, &function.parameters, arguments)?;
        let after_call = self.branch_on_guard();
        let callers_scopes = std::mem::replace(&mut self.scopes, vec![scope]);
        self.returns.push(after_call);
        self.block(&function.body)?;
        self.returns.pop();
        self.scopes = callers_scopes;
        self.place_label(after_call);
        Ok(())
    }

    /// Makes the function's names stand for the caller's variables.
    fn bind(&self, scope: &mut Scope, parameters: &[Variable], given: &[Operand]) -> Result<()> {
        if parameters.len() != given.len() {
            fail!(InvalidPtx, "expected {} arguments, found {}", parameters.len(), given.len());
        }
        for (parameter, argument) in parameters.iter().zip(given) {
            match argument {
                Operand::Name(name) if let Some(symbol) = self.symbol(name) => {
                    scope.insert(parameter.name.clone(), symbol);
                }
                other => fail!(InvalidPtx, "the argument {other:?} is not modelled"),
            }
        }
        Ok(())
    }

    /// Sends the lanes that the guard leaves out to a new label, which the caller places.
    pub(super) fn branch_on_guard(&mut self) -> Label {
        let label = self.new_label();
        if let Some(guard) = self.guard {
            self.guard = Some(Guard { value: !guard.value, ..guard });
            self.jump(label);
            self.guard = None;
        }
        label
    }

    /// The label's number stands in for its position until the whole kernel is decoded.
    fn jump(&mut self, label: Label) {
        self.emit(Action::Branch(label.0));
    }
}
