//! A struct or an enum as its variants, of which a struct has one.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Data, DeriveInput, Error, Field, Fields, Ident, Member, Result};

pub(crate) struct Variant<'a> {
    /// That of an enum's variant.
    pub(crate) name: Option<&'a Ident>,
    fields: &'a Fields,
}

/// The variants of `input`, which is to derive `implemented`.
pub(crate) fn of<'a>(input: &'a DeriveInput, implemented: &str) -> Result<Vec<Variant<'a>>> {
    match &input.data {
        Data::Struct(data) => Ok(vec![Variant { name: None, fields: &data.fields }]),
        Data::Enum(data) if !data.variants.is_empty() => Ok((data.variants.iter())
            .map(|variant| Variant { name: Some(&variant.ident), fields: &variant.fields })
            .collect()),
        _ => {
            let message =
                format!("`{implemented}` is derived for a struct, or an enum with variants");
            Err(Error::new(input.ident.span(), message))
        }
    }
}

impl<'a> Variant<'a> {
    /// Each field, with its name or position, and the variable that [`Variant::pattern`] binds it to.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'a Field, Member, Ident)> + use<'a> {
        let variable = |number: usize| Ident::new(&format!("__field{number}"), Span::mixed_site());
        let members = self.fields.iter().zip(self.fields.members()).enumerate();
        members.map(move |(number, (field, member))| (field, member, variable(number)))
    }

    pub(crate) fn pattern(&self) -> TokenStream {
        self.with(self.fields().map(|(_, _, variable)| quote!(#variable)))
    }

    /// The variant with these `values` in its fields.
    pub(crate) fn with(&self, values: impl Iterator<Item = TokenStream>) -> TokenStream {
        let (name, members) = (self.name.iter(), self.fields.members());
        quote!(Self #(::#name)* { #(#members: #values),* })
    }
}
