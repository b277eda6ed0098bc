//! The attribute's arguments: entries, and perhaps `crate = path` and `key = expression`.

use proc_macro2::TokenStream;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, Path, Token, parse_quote};

use crate::scope;

pub struct Attribute {
    /// Where `prefetch-core` is.
    pub core: Path,
    /// What its launches answer to in `CUDF_PREFETCH`, if not to `launch`.
    pub key: Option<Box<Expr>>,
    /// Without any `&`, `*` or parentheses around them.
    pub entries: Vec<Expr>,
}

enum Argument {
    Crate(Path),
    Key(Box<Expr>),
    Entry(Box<Expr>),
}

impl Parse for Argument {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        if !(input.peek(Token![crate]) && input.peek2(Token![=])) {
            return Ok(match input.parse()? {
                Expr::Assign(set) if *set.left == parse_quote!(key) => Self::Key(set.right),
                entry => Self::Entry(entry.into()),
            });
        }
        input.parse::<Token![crate]>()?;
        input.parse::<Token![=]>()?;
        let expected =
            |error: Error| Error::new(error.span(), "expected a path: `crate = my_core`");
        input.call(Path::parse_mod_style).map(Self::Crate).map_err(expected)
    }
}

/// Returns what could be made of the arguments, and what is wrong with them.
pub fn attribute(tokens: TokenStream) -> (Attribute, Vec<Error>) {
    let mut attribute =
        Attribute { core: parse_quote!(::prefetch_core), key: None, entries: Vec::new() };
    let arguments = match Punctuated::<Argument, Token![,]>::parse_terminated.parse2(tokens) {
        Ok(arguments) => arguments,
        Err(error) => return (attribute, vec![error]),
    };
    let mut errors = Vec::new();
    for argument in arguments {
        match argument {
            Argument::Crate(path) => attribute.core = path,
            Argument::Key(key) => attribute.key = Some(key),
            Argument::Entry(entry) if scope::root(&entry).is_some() => {
                attribute.entries.push(scope::bare(&entry).clone());
            }
            Argument::Entry(entry) => errors.push(Error::new_spanned(
                entry,
                "expected a column, or what columns are reached from, as in \
                 `#[prefetch(x, self.weights, batches)]`",
            )),
        }
    }
    if errors.is_empty() && attribute.entries.is_empty() {
        let message =
            "list the columns that this function's launches take, as in `#[prefetch(x, y)]`";
        errors.push(Error::new(proc_macro2::Span::call_site(), message));
    }
    (attribute, errors)
}
