//! The mistakes that can be seen without types. Each error points at the user's token.

use proc_macro2::Span;
use quote::ToTokens;
use syn::{Error, Expr, ItemFn, parse_quote};

use crate::parse::Attribute;
use crate::scope::any_within;

pub fn not_a_function() -> Error {
    Error::new(
        Span::call_site(),
        "`#[prefetch]` goes on the function or method that has the launch",
    )
}

pub fn no_launch(function: &ItemFn) -> Error {
    let name = &function.sig.ident;
    let message = format!(
        "`{name}` has no `stream.launch_builder(..)`; put `#[prefetch]` on the function that has \
         the launch, or call `data_prefetch` to pass a column to a library"
    );
    Error::new(name.span(), message)
}

pub fn unmentioned_entries(attribute: &Attribute, function: &ItemFn) -> Vec<Error> {
    let block = &function.block;
    let body: Expr = parse_quote!(#block);
    let unmentioned =
        attribute.entries.iter().filter(|&entry| !any_within(&body, &|part| part == entry));
    let error = |entry: &Expr| {
        let text = entry.to_token_stream().to_string().replace(' ', "");
        let name = &function.sig.ident;
        Error::new_spanned(
            entry,
            format!("`{name}` never mentions `{text}`; correct it, or remove it"),
        )
    };
    unmentioned.map(error).collect()
}
