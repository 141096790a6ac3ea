//! The procedural macros of isoshard (internal).
//!
//! `isoshard` re-exports them, and documents them there, where their examples can be compiled.
//! What they write refers to `::isoshard::__private`, so the two crates are released together.

#![forbid(unsafe_code)]

mod labels;
mod parameters;
mod transfer;
mod tree;
mod variants;

use proc_macro::TokenStream;
use quote::quote;
use syn::parse_macro_input;

/// Each axis is a unit struct, so it is both a type and a value.
#[proc_macro]
pub fn axes(input: TokenStream) -> TokenStream {
    labels::declare(&parse_macro_input!(input with labels::parse), &quote!(DeclaredAxis)).into()
}

/// Each mesh axis is a unit struct, so it is both a type and a value.
#[proc_macro]
pub fn mesh_axes(input: TokenStream) -> TokenStream {
    labels::declare(&parse_macro_input!(input with labels::parse), &quote!(DeclaredMeshAxis)).into()
}

/// The type may not have lifetime parameters.
#[proc_macro_derive(Tree, attributes(tree))]
pub fn derive_tree(input: TokenStream) -> TokenStream {
    tree::derive(&parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Its type parameters must be `Transfer` too.
#[proc_macro_derive(Transfer)]
pub fn derive_transfer(input: TokenStream) -> TokenStream {
    let derived = transfer::derive(&parse_macro_input!(input));
    derived.unwrap_or_else(syn::Error::into_compile_error).into()
}
