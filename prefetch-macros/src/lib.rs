//! The `#[prefetch]` attribute. Use it through `prefetch-core`, which re-exports and documents it.

mod expand;
mod parse;
mod scope;
mod validate;

use proc_macro::TokenStream;
use quote::ToTokens;
use syn::ItemFn;

/// Has the listed columns on the device for each cudarc launch in a function.
#[proc_macro_attribute]
pub fn prefetch(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut function = match syn::parse::<ItemFn>(item.clone()) {
        Ok(function) => function,
        Err(_) => return with_errors(item.into(), [validate::not_a_function()]),
    };
    let (attribute, mut errors) = parse::attribute(arguments.into());
    let unmentioned = validate::unmentioned_entries(&attribute, &function);
    // A mistake in the attribute would otherwise be reported again at each column that it misses.
    let checks_arguments = errors.is_empty() && unmentioned.is_empty();
    errors.extend(unmentioned);
    if expand::redirect_launches(&attribute, checks_arguments, &mut function) == 0 {
        errors = vec![validate::no_launch(&function)];
    }
    with_errors(function.into_token_stream(), errors)
}

/// The item is emitted whatever is wrong, so that its callers still compile.
fn with_errors(
    mut item: proc_macro2::TokenStream,
    errors: impl IntoIterator<Item = syn::Error>,
) -> TokenStream {
    item.extend(errors.into_iter().map(syn::Error::into_compile_error));
    item.into()
}
