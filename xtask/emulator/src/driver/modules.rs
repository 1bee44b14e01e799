//! Modules of PTX and their kernels. Each text is parsed once, and each of its kernels decoded once.

use std::collections::HashMap;
use std::sync::Arc;

use super::Handle;
use crate::decode::decode;
use crate::error::{Result, fail};
use crate::program::Program;
use crate::ptx;
use crate::settings::SETTINGS;

/// What a block may have unless its kernel asks for more.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;

struct Source {
    syntax: ptx::Module,
    programs: HashMap<String, Arc<Program>>,
}

/// One loading of a text.
struct Module {
    source: usize,
    device: usize,
    functions: HashMap<String, Handle>,
}

pub(crate) struct Function {
    pub program: Arc<Program>,
    pub device: usize,
    pub max_dynamic_shared_bytes: usize,
}

#[derive(Default)]
pub(crate) struct Modules {
    sources: Vec<Source>,
    source_of_text: HashMap<String, usize>,
    modules: HashMap<Handle, Module>,
    functions: HashMap<Handle, Function>,
}

impl Modules {
    pub fn load(&mut self, handle: Handle, text: &str, device: usize) -> Result<()> {
        if !self.source_of_text.contains_key(text) {
            self.sources.push(Source { syntax: ptx::parse(text)?, programs: HashMap::new() });
            self.source_of_text.insert(text.to_owned(), self.sources.len() - 1);
        }
        let source = self.source_of_text[text];
        self.modules.insert(handle, Module { source, device, functions: HashMap::new() });
        Ok(())
    }

    pub fn unload(&mut self, handle: Handle) -> Result<()> {
        let Some(module) = self.modules.remove(&handle) else {
            fail!(InvalidHandle, "{handle:#x} is not a module");
        };
        for function in module.functions.values() {
            self.functions.remove(function);
        }
        Ok(())
    }

    /// A kernel that has not been asked for before gets the spare handle.
    pub fn find_kernel(&mut self, module: Handle, name: &str, spare: Handle) -> Result<Handle> {
        let Some(module) = self.modules.get_mut(&module) else {
            fail!(InvalidHandle, "{module:#x} is not a module");
        };
        if let Some(&handle) = module.functions.get(name) {
            return Ok(handle);
        }
        let program = self.sources[module.source].program(name)?;
        let max_dynamic_shared_bytes =
            DEFAULT_SHARED_BYTES.saturating_sub(program.static_shared_bytes);
        let function = Function { program, device: module.device, max_dynamic_shared_bytes };
        self.functions.insert(spare, function);
        module.functions.insert(name.to_owned(), spare);
        Ok(spare)
    }

    pub fn function(&mut self, handle: Handle) -> Result<&mut Function> {
        match self.functions.get_mut(&handle) {
            Some(function) => Ok(function),
            None => fail!(InvalidHandle, "{handle:#x} is not a kernel of a loaded module"),
        }
    }
}

impl Source {
    fn program(&mut self, name: &str) -> Result<Arc<Program>> {
        if let Some(program) = self.programs.get(name) {
            return Ok(Arc::clone(program));
        }
        let mut functions = self.syntax.functions.iter();
        let Some(kernel) = functions.find(|kernel| kernel.is_kernel && kernel.name == name) else {
            fail!(NotFound, "the module has no kernel {name}");
        };
        let program = Arc::new(decode(&self.syntax, kernel)?);
        if SETTINGS.capability < 80 && program.needs_ampere() {
            fail!(
                InvalidPtx,
                "{name} has mma, redux or cp.async, which need compute capability 8.0"
            );
        }
        self.programs.insert(name.to_owned(), Arc::clone(&program));
        Ok(program)
    }
}
