//! `axes!` and `mesh_axes!`: unit structs that carry their spelling and its hash.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Attribute, Ident, Result, Token, Visibility};

/// One item of the macro's list, such as `/// Rows. pub Batch`.
pub(crate) struct Label {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    name: Ident,
}

impl Parse for Label {
    fn parse(input: ParseStream) -> Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        Ok(Label { attributes, visibility: input.parse()?, name: input.parse()? })
    }
}

pub(crate) fn parse(input: ParseStream) -> Result<Vec<Label>> {
    Ok(Punctuated::<Label, Token![,]>::parse_terminated(input)?.into_iter().collect())
}

/// Declares each label, and implements for it the marker trait `kind`.
pub(crate) fn declare(labels: &[Label], kind: &TokenStream) -> TokenStream {
    let declare = |Label { attributes, visibility, name }: &Label| {
        let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
        let text = name.unraw().to_string();
        let hash = digits(hash(&text), u32::BITS);
        quote! {
            #(#attributes)*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            #visibility struct #name;

            #(#conditions)*
            const _: () = {
                impl ::isoshard::__private::#kind for #name {}
                impl ::isoshard::__private::Spelled for #name {
                    const TEXT: &'static str = #text;
                    type Hash = #hash;
                }
            };
        }
    };
    labels.iter().map(declare).collect()
}

/// The 32-bit FNV-1a hash.
fn hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// The low `bits` of `hash` as a type: hexadecimal digits in nested pairs, which are balanced so
/// that comparing two hashes stays far from the compiler's recursion limit.
fn digits(hash: u32, bits: u32) -> TokenStream {
    if bits == 4 {
        let digit = (hash & 0xf) as u8;
        return quote!(::isoshard::__private::Digit<#digit>);
    }
    let half = bits / 2;
    let (high, low) = (digits(hash >> half, half), digits(hash, half));
    quote!((#high, #low))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bit_of_the_hash_reaches_the_type() {
        assert_eq!(hash("foobar"), 0xbf9c_f968);
        let spelled = |hash| digits(hash, u32::BITS).to_string();
        for bit in 0..u32::BITS {
            assert_ne!(spelled(1 << bit), spelled(0), "bit {bit}");
        }
    }
}
