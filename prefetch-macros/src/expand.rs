//! Redirects each `launch_builder` to the builder that takes columns, and marks the arguments that
//! are not listed, so that the compiler refuses a column among them.

use proc_macro2::TokenTree;
use quote::{ToTokens, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprMethodCall, Ident, Item, ItemFn, Local, Macro, Path, parse_quote};

use crate::parse::Attribute;
use crate::scope::{self, Origin, Scope};

/// Returns the number of launches.
pub fn redirect_launches(
    attribute: &Attribute,
    checks_arguments: bool,
    function: &mut ItemFn,
) -> usize {
    let core = &attribute.core;
    let mut rewriter = Rewriter {
        core,
        key: attribute.key.as_deref(),
        site: function.sig.ident.unraw().to_string(),
        checks_arguments,
        scope: Scope::new(&attribute.entries),
        closure_input: Origin::default(),
        launches: 0,
    };
    rewriter.visit_block_mut(&mut function.block);
    if rewriter.launches > 0 {
        function.block.stmts.insert(0, parse_quote!(use #core::PrefetchLaunch as _;));
    }
    rewriter.launches
}

struct Rewriter<'a> {
    core: &'a Path,
    key: Option<&'a Expr>,
    site: String,
    checks_arguments: bool,
    scope: Scope<'a>,
    /// What the call that is being visited may hand to a closure among its arguments.
    closure_input: Origin,
    launches: usize,
}

impl Rewriter<'_> {
    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let depth = self.scope.depth();
        visit(self);
        self.scope.leave(depth);
    }

    /// Enters a call, whose closures take their parameters from whatever else it is given. Returns
    /// the input to go back to.
    fn enter_call(&mut self, inputs: Vec<&Expr>) -> Origin {
        let mut given = inputs.into_iter().filter(|input| !matches!(input, Expr::Closure(_)));
        let listed = given.any(|input| self.scope.origin(input).listed);
        std::mem::replace(&mut self.closure_input, Origin { listed, builder: false })
    }

    fn method_call(&mut self, call: &mut ExprMethodCall) {
        // Asked before the receiver is rewritten, while it still reads as the user wrote it.
        let is_unlisted = self.checks_arguments
            && call.method == "arg"
            && self.scope.is_builder(&call.receiver)
            && call.args.first().is_some_and(|argument| !self.scope.is_listed(argument));
        let outer = self.enter_call([&*call.receiver].into_iter().chain(&call.args).collect());
        visit_mut::visit_expr_method_call_mut(self, call);
        self.closure_input = outer;

        if call.method == "launch_builder" && call.args.len() == 1 {
            let site = &self.site;
            call.method = Ident::new("prefetch_launch", call.method.span());
            call.args.insert(0, parse_quote!(#site));
            if let Some(key) = self.key {
                *call = parse_quote!(#call.with_key(#key));
            }
            self.launches += 1;
        } else if is_unlisted {
            let (core, argument) = (self.core, &call.args[0]);
            let check = quote_spanned!(argument.span()=> #core::__private::unlisted(#argument));
            call.args[0] = Expr::Verbatim(check);
        }
    }
}

impl VisitMut for Rewriter<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scoped(|this| visit_mut::visit_block_mut(this, block));
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        let bindings = match &local.init {
            Some(init) => self.scope.matching(&local.pat, &init.expr),
            None => scope::names(&local.pat, Origin::default()),
        };
        visit_mut::visit_local_mut(self, local);
        self.scope.bind(bindings);
    }

    fn visit_expr_mut(&mut self, value: &mut Expr) {
        match value {
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Call(call) if scope::is_launch_by_path(call) => {
                // As a receiver, an `Arc` is not coerced to the bare stream, which is dearer to
                // launch on. The path stays, so that its import is still used.
                let (path, stream, function) = (&call.func, &call.args[0], &call.args[1]);
                let method = Ident::new("launch_builder", path.span());
                *value = parse_quote!((#path, #stream).1.#method(#function));
                self.visit_expr_mut(value);
            }
            Expr::Call(call) => {
                let outer = self.enter_call(call.args.iter().collect());
                visit_mut::visit_expr_call_mut(self, call);
                self.closure_input = outer;
            }
            Expr::Closure(closure) => self.scoped(|this| {
                let origin = std::mem::take(&mut this.closure_input);
                closure
                    .inputs
                    .iter()
                    .for_each(|input| this.scope.bind(scope::names(input, origin)));
                this.visit_expr_mut(&mut closure.body);
                this.closure_input = origin;
            }),
            Expr::ForLoop(each) => self.scoped(|this| {
                let bindings = this.scope.matching(&each.pat, &each.expr);
                this.visit_expr_mut(&mut each.expr);
                this.scope.bind(bindings);
                this.visit_block_mut(&mut each.body);
            }),
            Expr::Match(choice) => {
                let origin = self.scope.origin(&choice.expr);
                self.visit_expr_mut(&mut choice.expr);
                for arm in &mut choice.arms {
                    self.scoped(|this| {
                        this.scope.bind(scope::names(&arm.pat, origin));
                        this.visit_arm_mut(arm);
                    });
                }
            }
            // What an `if let` or `while let` binds lasts until the end of that expression.
            Expr::If(_) | Expr::While(_) => {
                self.scoped(|this| visit_mut::visit_expr_mut(this, value))
            }
            Expr::Let(binding) => {
                let bindings = self.scope.matching(&binding.pat, &binding.expr);
                self.visit_expr_mut(&mut binding.expr);
                self.scope.bind(bindings);
            }
            Expr::Assign(assignment) => {
                let origin = self.scope.origin(&assignment.right);
                visit_mut::visit_expr_assign_mut(self, assignment);
                self.scope.assign(&assignment.left, origin);
            }
            _ => visit_mut::visit_expr_mut(self, value),
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        let Some(written) = scope::macro_arguments(call) else { return };
        let mut arguments = written.clone();
        self.visit_expr_mut(&mut arguments);
        if arguments != written
            && let Some(TokenTree::Group(array)) = arguments.into_token_stream().into_iter().next()
        {
            call.tokens = array.stream();
        }
    }

    /// A function inside this one has its own launches, and its own attribute if it needs one.
    fn visit_item_mut(&mut self, _: &mut Item) {}
}
