//! `#[derive(Transfer)]`: the number of an enum's variant, and then each field in turn.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{DeriveInput, Ident, Result, parse_quote};

use crate::variants;

pub(crate) fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let (variants, transfer) =
        (variants::of(input, "Transfer")?, quote!(::isoshard::flow::Transfer));
    let bytes = Ident::new("__bytes", Span::mixed_site());
    let mut generics = input.generics.clone();
    generics.type_params_mut().for_each(|parameter| parameter.bounds.push(parse_quote!(#transfer)));

    let (mut encodings, mut decodings) = (Vec::new(), Vec::new());
    for (number, variant) in (0_u32..).zip(&variants) {
        // The spans make a missing impl an error at the field's type.
        let encode = variant.fields().map(|(syn::Field { ty, .. }, _, variable)| {
            quote_spanned!(ty.span()=> <#ty as #transfer>::encode(#variable, #bytes)?;)
        });
        let decode = variant.fields().map(|(syn::Field { ty, .. }, ..)| {
            quote_spanned!(ty.span()=> <#ty as #transfer>::decode(#bytes)?)
        });
        let tag = variant.name.map(|_| quote!(#transfer::encode(&#number, #bytes)?;));
        let (pattern, value) = (variant.pattern(), variant.with(decode));
        encodings.push(quote!(#pattern => { #tag #(#encode)* }));
        decodings.push(quote!(#number => ::core::result::Result::Ok(#value),));
    }
    let number = match variants[0].name {
        Some(_) => quote!(<u32 as #transfer>::decode(#bytes)?),
        None => quote!(0),
    };

    let (name, (parameters, arguments, where_clause)) = (&input.ident, generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        impl #parameters #transfer for #name #arguments #where_clause {
            fn encode(&self, #bytes: &mut dyn ::std::io::Write) -> ::std::io::Result<()> {
                match self { #(#encodings)* }
                ::core::result::Result::Ok(())
            }

            fn decode(#bytes: &mut dyn ::std::io::Read) -> ::std::io::Result<Self> {
                match #number {
                    #(#decodings)*
                    _ => ::core::result::Result::Err(::std::io::ErrorKind::InvalidData.into()),
                }
            }
        }
    })
}
