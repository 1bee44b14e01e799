//! Holds that no files of a crate depend on each other in a circle.
//!
//! A file depends on another if it imports or names an item that the other defines. Re-exports are
//! followed to the definition. `mod` and `pub use` declarations are not dependencies, and code under
//! `#[cfg(test)]` does not count. Types are not inferred, so a method call is not a dependency.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, Meta, UseTree, Visibility};

/// A path as it is written, such as `crate::a::B`.
type Segments = Vec<String>;

/// For each file, the files that it depends on, and the names of the items that it takes from them.
type Graph = BTreeMap<PathBuf, BTreeMap<PathBuf, BTreeSet<String>>>;

/// What one module declares and names.
#[derive(Default)]
struct Module {
    file: PathBuf,
    parent: Option<usize>,
    /// A name comes twice where features choose between two files.
    children: Vec<(String, usize)>,
    definitions: BTreeSet<String>,
    imports: Vec<(String, Segments)>,
    globs: Vec<Segments>,
    /// The paths of private imports and of the code.
    mentions: BTreeSet<Segments>,
}

impl Module {
    fn add_imports(&mut self, tree: &UseTree, mut path: Segments, is_reexport: bool) {
        let (original, name) = match tree {
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Path(branch) => {
                path.push(branch.ident.to_string());
                return self.add_imports(&branch.tree, path, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_imports(tree, path.clone(), is_reexport);
                }
                return;
            }
        };
        if original != "self" {
            path.push(original.to_string());
        }
        let name = if name == "self" { path.last().unwrap().clone() } else { name.to_string() };
        if !is_reexport {
            self.mentions.insert(path.clone());
        }
        self.imports.push((name, path));
    }

    /// A macro's arguments have no grammar, so every run of names joined by `::` is taken as a path.
    fn add_mentions_in(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut punctuation = String::new();
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => {
                    punctuation.push(mark.as_char());
                    continue;
                }
                TokenTree::Ident(name) if punctuation == "::" => path.push(name.to_string()),
                TokenTree::Ident(name) => {
                    self.mentions.insert(std::mem::take(&mut path));
                    let is_field_or_method = punctuation == "." || punctuation == "?.";
                    if !is_field_or_method {
                        path.push(name.to_string());
                    }
                }
                TokenTree::Group(group) => self.add_mentions_in(group.stream()),
                TokenTree::Literal(_) => {}
            }
            punctuation.clear();
        }
        self.mentions.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_reexport = !matches!(item.vis, Visibility::Inherited);
        self.add_imports(&item.tree, Segments::new(), is_reexport);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|part| part.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_mentions_in(call.tokens.clone());
        visit::visit_macro(self, call);
    }

    fn visit_attribute(&mut self, _: &Attribute) {}
}

/// An item's attributes, and the name that it defines.
fn describe(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Mod(item) => (&item.attrs, None),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Union(item) => (&item.attrs, Some(&item.ident)),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_for_tests(attribute: &Attribute) -> bool {
    let Meta::List(list) = &attribute.meta else { return false };
    let condition = list.tokens.to_string().replace(' ', "");
    list.path.is_ident("cfg") && (condition == "test" || condition.starts_with("all(test,"))
}

/// The files that `#[path = "…"]` and `#[cfg_attr(…, path = "…")]` name.
fn named_files(attributes: &[Attribute]) -> Vec<String> {
    let mut settings = Vec::new();
    for attribute in attributes {
        if attribute.path().is_ident("cfg_attr") {
            let parser = Punctuated::<Meta, syn::Token![,]>::parse_terminated;
            settings.extend(attribute.parse_args_with(parser).unwrap().iter().cloned());
        } else {
            settings.push(attribute.meta.clone());
        }
    }
    let mut files = Vec::new();
    for setting in settings {
        if let Meta::NameValue(setting) = setting
            && setting.path.is_ident("path")
            && let syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(file), .. }) = setting.value
        {
            files.push(file.value());
        }
    }
    files
}

/// Gives a file's text, or `None` if there is no such file.
type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// A crate's modules, of which the first is its root.
struct Crate<'a> {
    modules: Vec<Module>,
    read_file: ReadFile<'a>,
}

/// Whether a name is looked up as a module or as an item. `mod norm; pub use norm::norm;` is both.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Module,
    Item,
}

/// A module, and the name of an item in it unless the module itself is meant.
type Found = (usize, Option<String>);

/// The lookups under way. Globs may import each other, so one that comes up again is dropped.
type Lookups = Vec<(usize, String, Kind)>;

impl<'a> Crate<'a> {
    fn read(root: &Path, read_file: ReadFile<'a>) -> Self {
        let mut this = Self { modules: Vec::new(), read_file };
        this.add_file(root, root.parent().unwrap(), None);
        this
    }

    /// `folder` holds the files of the module's children.
    fn add_file(&mut self, file: &Path, folder: &Path, parent: Option<usize>) -> usize {
        let text = (self.read_file)(file).unwrap_or_else(|| panic!("{file:?} is missing"));
        let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        self.add_module(&syntax.items, file, folder, parent)
    }

    fn add_module(
        &mut self,
        items: &[Item],
        file: &Path,
        folder: &Path,
        parent: Option<usize>,
    ) -> usize {
        let id = self.modules.len();
        self.modules.push(Module { file: file.into(), parent, ..Module::default() });
        for item in items {
            let (attributes, name) = describe(item);
            if attributes.iter().any(is_for_tests) {
                continue;
            }
            if let Item::Mod(child) = item {
                self.add_child(child, folder, id);
            } else {
                self.modules[id].definitions.extend(name.map(ToString::to_string));
                self.modules[id].visit_item(item);
            }
        }
        id
    }

    fn add_child(&mut self, child: &syn::ItemMod, folder: &Path, parent: usize) {
        let name = child.ident.to_string();
        let parent_file = self.modules[parent].file.clone();
        let own_folder = folder.join(&name);
        let mut ids = Vec::new();
        if let Some((_, items)) = &child.content {
            ids.push(self.add_module(items, &parent_file, &own_folder, Some(parent)));
        }
        for named in named_files(&child.attrs) {
            let file = parent_file.with_file_name(named);
            ids.push(self.add_file(&file, file.parent().unwrap(), Some(parent)));
        }
        if ids.is_empty() {
            let mut file = own_folder.with_extension("rs");
            if (self.read_file)(&file).is_none() {
                file = own_folder.join("mod.rs");
            }
            ids.push(self.add_file(&file, &own_folder, Some(parent)));
        }
        self.modules[parent].children.extend(ids.into_iter().map(|id| (name.clone(), id)));
    }

    /// What `path` means in a module. Nothing is found for another crate's item or a local name.
    fn resolve(&self, id: usize, path: &[String], kind: Kind, open: &mut Lookups) -> Vec<Found> {
        let Some((name, prefix)) = path.split_last() else { return Vec::new() };
        if prefix.is_empty() {
            return self.look_up(id, name, kind, open);
        }
        let owners = self.resolve(id, prefix, Kind::Module, open);
        if owners.is_empty() && kind == Kind::Item {
            // In `Type::function` and `Enum::Variant`, the item is the prefix.
            return self.resolve(id, prefix, Kind::Item, open);
        }
        let mut found = Vec::new();
        for (owner, _) in owners {
            let members = self.look_up(owner, name, kind, open);
            if members.is_empty() && kind == Kind::Item && self.is_made_by_macro(owner, name) {
                found.push((owner, Some(name.clone())));
            }
            found.extend(members);
        }
        found
    }

    /// Whether a module that must have a member `name` neither declares nor imports it.
    fn is_made_by_macro(&self, id: usize, name: &str) -> bool {
        let module = &self.modules[id];
        // The root is left out, since every `#[macro_export]` macro is a member of it.
        module.parent.is_some()
            && !module.children.iter().any(|(child, _)| child == name)
            && !module.imports.iter().any(|(import, _)| import == name)
    }

    fn look_up(&self, id: usize, name: &str, kind: Kind, open: &mut Lookups) -> Vec<Found> {
        let module = &self.modules[id];
        match (kind, name) {
            (Kind::Module, "crate") => return vec![(0, None)],
            (Kind::Module, "self") => return vec![(id, None)],
            (Kind::Module, "super") => return Vec::from_iter(module.parent.map(|id| (id, None))),
            (Kind::Item, _) if module.definitions.contains(name) => {
                return vec![(id, Some(name.into()))];
            }
            _ => {}
        }
        let lookup = (id, name.to_owned(), kind);
        if open.contains(&lookup) {
            return Vec::new();
        }
        open.push(lookup);
        let mut found = Vec::new();
        for (child_name, child) in &module.children {
            if kind == Kind::Module && child_name == name {
                found.push((*child, None));
            }
        }
        for (import, path) in &module.imports {
            if import == name {
                found.extend(self.resolve(id, path, kind, open));
            }
        }
        if found.is_empty() {
            for glob in &module.globs {
                for (source, _) in self.resolve(id, glob, Kind::Module, open) {
                    found.extend(self.look_up(source, name, kind, open));
                }
            }
        }
        open.pop();
        found
    }

    fn graph(&self) -> Graph {
        let mut graph = Graph::new();
        for (id, module) in self.modules.iter().enumerate() {
            let edges = graph.entry(module.file.clone()).or_default();
            for path in &module.mentions {
                for (owner, item) in self.resolve(id, path, Kind::Item, &mut Lookups::new()) {
                    let file = &self.modules[owner].file;
                    if *file != module.file {
                        edges.entry(file.clone()).or_default().extend(item);
                    }
                }
            }
        }
        graph
    }
}

fn reachable<'a>(graph: &'a Graph, start: &PathBuf) -> BTreeSet<&'a PathBuf> {
    let mut reached = BTreeSet::new();
    let mut pending = Vec::from_iter(graph[start].keys());
    while let Some(file) = pending.pop() {
        if reached.insert(file) {
            pending.extend(graph[file].keys());
        }
    }
    reached
}

/// Each group of files that all depend on each other, as a line for each dependency within it.
fn cycles(root: &Path, read_file: ReadFile) -> Vec<Vec<String>> {
    let graph = Crate::read(root, read_file).graph();
    let mut groups = BTreeSet::new();
    for file in graph.keys() {
        let mut group = reachable(&graph, file);
        group.retain(|other| reachable(&graph, other).contains(file));
        if !group.is_empty() {
            groups.insert(group);
        }
    }
    let short = |file: &Path| file.strip_prefix(root.parent().unwrap()).unwrap().to_owned();
    let mut cycles = Vec::new();
    for group in groups {
        let mut lines = Vec::new();
        for &from in &group {
            for (to, items) in graph[from].iter().filter(|(to, _)| group.contains(to)) {
                let items = Vec::from_iter(items.iter().cloned()).join(", ");
                lines.push(format!(
                    "{} -> {}: {items}",
                    short(from).display(),
                    short(to).display()
                ));
            }
        }
        cycles.push(lines);
    }
    cycles
}

#[test]
fn no_files_of_a_crate_depend_on_each_other_in_a_circle() {
    let mut roots = Vec::new();
    for entry in std::fs::read_dir("../crates").unwrap() {
        let folder = entry.unwrap().path();
        let before = roots.len();
        let candidates = [folder.join("src/lib.rs"), folder.join("src/main.rs")];
        roots.extend(candidates.into_iter().filter(|root| root.exists()));
        assert!(roots.len() > before, "{folder:?} has neither a lib.rs nor a main.rs");
    }
    roots.sort();

    let mut report = String::new();
    for root in roots {
        for lines in cycles(&root, &|file| std::fs::read_to_string(file).ok()) {
            report += &format!("\na cycle in {}:\n  {}\n", root.display(), lines.join("\n  "));
        }
    }
    assert!(report.is_empty(), "{report}");
}

fn cycles_among(files: &[(&str, &str)]) -> Vec<Vec<String>> {
    let read_file = |path: &Path| {
        let (_, text) = files.iter().find(|(name, _)| Path::new("src").join(name) == path)?;
        Some(text.to_string())
    };
    cycles(Path::new("src/lib.rs"), &read_file)
}

#[test]
fn a_planted_cycle_is_found_through_every_kind_of_path() {
    let found = cycles_among(&[
        ("lib.rs", "mod a; mod b; mod d; mod e; pub use a::A; pub use b::{c, Inner as B};"),
        ("a.rs", "use crate::{B, e::Outside}; pub struct A(B, Outside);"),
        ("b/mod.rs", "mod c; mod inner; pub use c::c; pub use inner::*;"),
        ("b/inner.rs", "pub struct Inner; fn f() { super::c() }"),
        ("b/c.rs", "use crate::d; pub fn c() { println!(\"{}\", d::D::new()) }"),
        ("d.rs", "pub struct D(crate::A);"),
        ("e.rs", "pub struct Outside;"),
    ]);
    let expected = [
        "a.rs -> b/inner.rs: Inner",
        "b/c.rs -> d.rs: D",
        "b/inner.rs -> b/c.rs: c",
        "d.rs -> a.rs: A",
    ];
    assert_eq!(found, [expected]);
}

#[test]
fn a_reexport_counts_only_once_the_file_uses_it() {
    let with_root =
        |root| cycles_among(&[("lib.rs", root), ("a.rs", "pub struct A(super::Root);")]);
    assert!(with_root("mod a; pub use a::A; struct Root;").is_empty());
    let found = with_root("mod a; pub use a::A; struct Root(Box<A>);");
    assert_eq!(found, [["a.rs -> lib.rs: Root", "lib.rs -> a.rs: A"]]);
}

#[test]
fn test_modules_do_not_count() {
    let with_b = |b| {
        cycles_among(&[
            ("lib.rs", "mod a; mod b;"),
            ("a.rs", "struct A(crate::b::B);"),
            ("b.rs", b),
        ])
    };
    assert!(with_b("struct B; #[cfg(test)] mod tests { use crate::a::A; }").is_empty());
    assert_eq!(with_b("struct B; mod inline { use crate::a::A; }").len(), 1);
}

#[test]
fn each_file_that_a_feature_may_choose_is_read() {
    let root =
        r#"#[cfg_attr(on, path = "on.rs")] #[cfg_attr(not(on), path = "off.rs")] mod a; mod b;"#;
    let found = cycles_among(&[
        ("lib.rs", root),
        ("on.rs", "struct A;"),
        ("off.rs", "struct A(crate::b::B);"),
        ("b.rs", "struct B(crate::a::A);"),
    ]);
    assert_eq!(found, [["b.rs -> off.rs: A", "off.rs -> b.rs: B"]]);
}
