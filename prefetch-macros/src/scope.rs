//! Which expressions are listed, and which are launch builders, as far as syntax can tell.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::visit::{self, Visit};
use syn::{Expr, ExprCall, Ident, Macro, Pat, PatIdent, PatTuple, Stmt, Type, UnOp};

/// What is known of a value, and so of each name that is bound to a part of it.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub listed: bool,
    pub builder: bool,
}

pub type Bindings = Vec<(Ident, Origin)>;

pub struct Scope<'a> {
    entries: &'a [Expr],
    /// The bindings in scope, innermost last.
    bindings: Bindings,
}

impl<'a> Scope<'a> {
    pub fn new(entries: &'a [Expr]) -> Self {
        Self { entries, bindings: Vec::new() }
    }

    pub fn depth(&self) -> usize {
        self.bindings.len()
    }

    pub fn leave(&mut self, depth: usize) {
        self.bindings.truncate(depth);
    }

    pub fn bind(&mut self, bindings: Bindings) {
        self.bindings.extend(bindings);
    }

    /// The names in `pattern`, when it matches `value` or an item that `value` yields. Members of
    /// a tuple, of `in_step` and of `zip` go by position, so that one entry does not list them all.
    pub fn matching(&self, pattern: &Pat, value: &Expr) -> Bindings {
        let Pat::Tuple(PatTuple { elems: patterns, .. }) = pattern else {
            return names(pattern, self.origin(value));
        };
        let is_in_step = |function: &Expr| matches!(function, Expr::Path(to) if to.path.segments.last().is_some_and(|last| last.ident == "in_step"));
        let members: Vec<&Expr> = match bare(value) {
            Expr::Tuple(tuple) => tuple.elems.iter().collect(),
            // The first member of a step is its offset, for which any origin will do.
            Expr::Call(call) if is_in_step(&call.func) => {
                call.args.iter().chain(&call.args).collect()
            }
            Expr::MethodCall(call) if call.method == "zip" => {
                [&*call.receiver].into_iter().chain(&call.args).collect()
            }
            Expr::MethodCall(call) if call.method == "enumerate" => vec![&call.receiver; 2],
            _ => Vec::new(),
        };
        if members.len() != patterns.len() {
            return names(pattern, self.origin(value));
        }
        patterns
            .iter()
            .zip(members)
            .flat_map(|(pattern, value)| self.matching(pattern, value))
            .collect()
    }

    /// Notes `target = value`, which gives locals that were declared earlier their values.
    pub fn assign(&mut self, target: &Expr, origin: Origin) {
        if let Expr::Tuple(tuple) = target {
            return tuple.elems.iter().for_each(|target| self.assign(target, origin));
        }
        let name = root(target).and_then(local);
        if let Some((_, known)) = self.bindings.iter_mut().rfind(|(other, _)| Some(other) == name) {
            known.listed |= origin.listed;
            known.builder |= origin.builder;
        }
    }

    /// What the names that are bound to `value` inherit.
    pub fn origin(&self, value: &Expr) -> Origin {
        Origin { listed: self.is_made_from_entry(value), builder: self.is_builder(value) }
    }

    /// An entry that only chooses the rows, as in `y[i]` or `y.slice(..n)`, does not list `y`.
    fn is_made_from_entry(&self, value: &Expr) -> bool {
        let chooses_rows =
            |method: &Ident| ["slice", "slice_mut", "split_at"].iter().any(|name| method == name);
        self.names_entry(bare(value))
            || match bare(value) {
                Expr::Field(field) => self.is_made_from_entry(&field.base),
                Expr::Index(index) => self.is_made_from_entry(&index.expr),
                Expr::MethodCall(call) => {
                    self.is_made_from_entry(&call.receiver)
                        || (!chooses_rows(&call.method)
                            && call.args.iter().any(|argument| self.is_made_from_entry(argument)))
                }
                other => any_within(other, &|part| self.names_entry(part)),
            }
    }

    /// Whether an argument is an entry, or is reached from one by fields, indexing or method calls.
    pub fn is_listed(&self, argument: &Expr) -> bool {
        match bare(argument) {
            // `Some(x)`, or an `if` or `match` that chooses between columns.
            other if root(other).is_none() => self.origin(other).listed,
            reached => chain(reached).any(|link| self.names_entry(link)),
        }
    }

    pub fn is_builder(&self, value: &Expr) -> bool {
        let ends_in_builder = |block: &syn::Block| matches!(block.stmts.last(), Some(Stmt::Expr(tail, None)) if self.is_builder(tail));
        match bare(value) {
            Expr::MethodCall(call) if call.method == "launch_builder" => true,
            Expr::Call(call) => is_launch_by_path(call),
            Expr::MethodCall(call)
                if call.method == "arg" || call.method == "record_kernel_launch" =>
            {
                self.is_builder(&call.receiver)
            }
            Expr::Block(block) => ends_in_builder(&block.block),
            Expr::Unsafe(block) => ends_in_builder(&block.block),
            Expr::If(choice) => ends_in_builder(&choice.then_branch),
            Expr::Match(choice) => choice.arms.iter().any(|arm| self.is_builder(&arm.body)),
            other => self.binding(other).builder,
        }
    }

    fn names_entry(&self, value: &Expr) -> bool {
        self.entries.contains(value) || self.binding(value).listed
    }

    fn binding(&self, value: &Expr) -> Origin {
        let known = self.bindings.iter().rfind(|(name, _)| Some(name) == local(value));
        known.map_or_else(Origin::default, |&(_, origin)| origin)
    }
}

/// The names in a pattern, all with one origin.
pub fn names(pattern: &Pat, origin: Origin) -> Bindings {
    struct Names(Bindings, Origin);
    impl Visit<'_> for Names {
        fn visit_pat_ident(&mut self, name: &PatIdent) {
            self.0.push((name.ident.clone(), self.1));
            visit::visit_pat_ident(self, name);
        }
    }
    let mut names = Names(Vec::new(), origin);
    names.visit_pat(pattern);
    names.0
}

fn local(value: &Expr) -> Option<&Ident> {
    if let Expr::Path(path) = value { path.path.get_ident() } else { None }
}

/// An expression without the `&`, `*`, `?` and parentheses around it.
pub fn bare(value: &Expr) -> &Expr {
    match value {
        Expr::Reference(outer) => bare(&outer.expr),
        Expr::Paren(outer) => bare(&outer.expr),
        Expr::Group(outer) => bare(&outer.expr),
        Expr::Try(outer) => bare(&outer.expr),
        Expr::Await(outer) => bare(&outer.base),
        Expr::Unary(outer) if matches!(outer.op, UnOp::Deref(_)) => bare(&outer.expr),
        _ => value,
    }
}

/// An expression, then what it is reached from, and so on: `a.b[0]`, `a.b`, `a`.
pub fn chain(value: &Expr) -> impl Iterator<Item = &Expr> {
    std::iter::successors(Some(bare(value)), |link| match link {
        Expr::Field(field) => Some(bare(&field.base)),
        Expr::Index(index) => Some(bare(&index.expr)),
        Expr::MethodCall(call) => Some(bare(&call.receiver)),
        _ => None,
    })
}

/// The name that an expression is reached from, if it is reached from one.
pub fn root(value: &Expr) -> Option<&Expr> {
    chain(value).last().filter(|root| matches!(root, Expr::Path(_)))
}

/// Whether `test` holds for an expression or for any part of it.
pub fn any_within(value: &Expr, test: &dyn Fn(&Expr) -> bool) -> bool {
    struct Search<'b>(&'b dyn Fn(&Expr) -> bool, bool);
    impl Visit<'_> for Search<'_> {
        fn visit_expr(&mut self, part: &Expr) {
            self.1 |= self.0(part);
            visit::visit_expr(self, part);
        }

        fn visit_macro(&mut self, call: &Macro) {
            match macro_arguments(call) {
                Some(arguments) => self.visit_expr(&arguments),
                None => self.1 |= names_in(call.tokens.clone()).iter().any(self.0),
            }
        }
    }
    let mut search = Search(test, false);
    search.visit_expr(value);
    search.1
}

/// Whether it is `CudaStream::launch_builder(stream, f)`. Under any other name it may be the user's.
pub fn is_launch_by_path(call: &ExprCall) -> bool {
    let Expr::Path(function) = &*call.func else { return false };
    let owner = function.qself.iter().filter_map(|qualified| match &*qualified.ty {
        Type::Path(owner) => Some(&owner.path),
        _ => None,
    });
    let names = owner.chain([&function.path]).flat_map(|path| &path.segments);
    call.args.len() == 2
        && names.rev().take(2).map(|name| &name.ident).eq(&["launch_builder", "CudaStream"])
}

/// The arguments of a macro such as `assert!` or `vec!` as an array, `[a, b]` or `[a; n]`, if they
/// are expressions.
pub fn macro_arguments(Macro { tokens, .. }: &Macro) -> Option<Expr> {
    syn::parse2(quote!([#tokens])).ok()
}

fn names_in(tokens: TokenStream) -> Vec<Expr> {
    let names = |token| match token {
        TokenTree::Group(group) => names_in(group.stream()),
        TokenTree::Ident(_) => syn::parse2(token.into()).into_iter().collect(),
        _ => Vec::new(),
    };
    tokens.into_iter().flat_map(names).collect()
}
