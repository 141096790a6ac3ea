//! `#[derive(Tree)]`: taking a struct or an enum apart, putting it together, and its type once resharded.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{DeriveInput, Error, Generics, Ident, Member, Result, Type, WherePredicate};
use syn::{parse_quote, parse_quote_spanned};

use crate::parameters::{holds_no_axis, mentions, renamed};
use crate::variants::{self, Variant};

/// A struct, or an enum, which differs only in how it is taken apart.
struct Struct<'a> {
    name: &'a Ident,
    generics: &'a Generics,
    variants: Vec<(Variant<'a>, Vec<Field<'a>>)>,
}

struct Field<'a> {
    member: Member,
    variable: Ident,
    ty: &'a Type,
    /// Whether it is marked `#[tree(constant)]`.
    constant: bool,
}

pub(crate) fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let item = Struct::parse(input)?;
    let impls =
        [item.tree(), item.arguments(), item.substitute(), item.split_once(), item.retype()];
    Ok(quote!(#(#[automatically_derived] #[diagnostic::do_not_recommend] #impls)*))
}

impl<'a> Struct<'a> {
    fn parse(input: &'a DeriveInput) -> Result<Self> {
        let variants = variants::of(input, "Tree")?;
        if let Some(lifetime) = input.generics.lifetimes().next() {
            let message = "a `Tree` owns its tensors and has no lifetime; cloning one is cheap";
            return Err(Error::new_spanned(lifetime, message));
        }
        if let Some(attribute) = input.attrs.iter().find(|each| each.path().is_ident("tree")) {
            return Err(Error::new_spanned(attribute, "`#[tree(..)]` belongs on a field"));
        }
        let with_fields = |variant: Variant<'a>| {
            let fields = variant.fields().map(Field::parse).collect::<Result<_>>()?;
            Ok((variant, fields))
        };
        let variants = variants.into_iter().map(with_fields).collect::<Result<_>>()?;
        Ok(Struct { name: &input.ident, generics: &input.generics, variants })
    }

    fn fields(&self) -> impl Iterator<Item = &Field<'a>> {
        self.variants.iter().flat_map(|(_, fields)| fields)
    }

    /// The fields that need a bound in an impl. Those without type parameters are checked where
    /// they are used, and a bound on one that holds the struct itself would be circular.
    fn generic_fields(&self) -> impl Iterator<Item = &Field<'a>> {
        let itself = [self.name.clone(), Ident::new("Self", Span::call_site())];
        self.fields().filter(move |field| {
            self.generics.type_params().any(|parameter| mentions(field.ty, &parameter.ident))
                && !itself.iter().any(|name| mentions(field.ty, name))
        })
    }

    /// The parameters that sharding can change: those that may hold axes and are in no constant.
    fn shardable(&self) -> Vec<&Ident> {
        let in_constant =
            |name| self.fields().any(|field| field.constant && mentions(field.ty, name));
        let parameters = self.generics.type_params();
        let parameters = parameters.filter(|parameter| !holds_no_axis(parameter, self.generics));
        parameters.map(|parameter| &parameter.ident).filter(|name| !in_constant(name)).collect()
    }

    /// `impl Trait for Struct`, with `predicates` added to the struct's own.
    fn header(
        &self,
        mut generics: Generics,
        implemented: TokenStream,
        predicates: impl IntoIterator<Item = WherePredicate>,
    ) -> TokenStream {
        generics.make_where_clause().predicates.extend(predicates);
        let (parameters, _, where_clause) = generics.split_for_impl();
        let (name, arguments) = (self.name, self.generics.split_for_impl().1);
        quote!(impl #parameters #implemented for #name #arguments #where_clause)
    }

    /// What it takes for the struct to be a tree.
    fn tree_predicates(&self) -> impl Iterator<Item = WherePredicate> {
        let fields = self.generic_fields().map(|&Field { ty, constant, .. }| match constant {
            true => parse_quote_spanned!(ty.span()=> #ty: ::isoshard::__private::Constant),
            false => parse_quote_spanned!(ty.span()=> #ty: ::isoshard::Tree),
        });
        let names = self.generics.type_params().map(|parameter| &parameter.ident);
        fields.chain(names.map(|name| parse_quote!(#name: 'static)))
    }

    fn tree(&self) -> TokenStream {
        let header =
            self.header(self.generics.clone(), quote!(::isoshard::Tree), self.tree_predicates());
        let children = Ident::new("children", Span::mixed_site());
        let node = quote!(::isoshard::__private::Node);
        let (mut taken_apart, mut put_together) = (Vec::new(), Vec::new());
        for (variant, fields) in &self.variants {
            let (pattern, nodes) = (variant.pattern(), fields.iter().map(Field::take_apart));
            let value = variant.with(fields.iter().map(|field| field.put_together(&children)));
            let fields = quote!(#node::fields([#(#nodes),*]));
            if let Some(name) = variant.name.map(|name| name.unraw().to_string()) {
                taken_apart.push(quote!(#pattern => #node::variant(#name, #fields)));
                put_together.push(quote! {
                    if let ::core::option::Option::Some(#children) = &mut #children.variant(#name) {
                        return #value;
                    }
                });
            } else {
                taken_apart.push(quote!(#pattern => #fields));
                put_together.push(value);
            }
        }
        let otherwise = self.variants[0].0.name.map(|_| quote!(::core::unreachable!()));
        quote! {
            #header {
                fn to_node(&self) -> #node {
                    match self { #(#taken_apart),* }
                }
                fn from_node(__node: #node) -> Self {
                    let #children = &mut __node.into_children();
                    #(#put_together)* #otherwise
                }
            }
        }
    }

    fn arguments(&self) -> TokenStream {
        let header = self.header(
            self.generics.clone(),
            quote!(::isoshard::Arguments),
            self.tree_predicates(),
        );
        quote!(#header { ::isoshard::__owned_arguments!(); })
    }

    /// The resharded struct is the same struct with each parameter resharded. The new parameters
    /// must meet the struct's bounds too, so those are stated a second time under the new names.
    fn substitute(&self) -> TokenStream {
        let private = quote!(::isoshard::__private);
        let old = self.shardable();
        let new: Vec<_> = old.iter().map(|name| format_ident!("__Resharded{name}")).collect();
        let after = renamed(self.generics, &old, &new);

        let mut generics = self.generics.clone();
        generics.params.push(parse_quote!(__Placement));
        let added = after.type_params().filter(|parameter| new.contains(&parameter.ident));
        generics.params.extend(added.cloned().map(syn::GenericParam::Type));

        let restated = after.where_clause.iter().flat_map(|clause| clause.predicates.clone());
        let kept = after.type_params().filter(|parameter| !new.contains(&parameter.ident));
        let kept = kept.map(|syn::TypeParam { ident, bounds, .. }| parse_quote!(#ident: #bounds));
        let links = old.iter().zip(&new);
        let links = links
            .map(|(old, new)| parse_quote!(#old: #private::Substitute<__Placement, Output = #new>));
        let predicates = restated.chain(kept).chain(links);
        let header = self.header(generics, quote!(#private::Substitute<__Placement>), predicates);

        let (name, arguments) = (self.name, after.split_for_impl().1);
        let axes = old.iter().fold(quote!(#private::Nil), |rest, old| {
            quote!(#private::Concat<<#old as #private::Substitute<__Placement>>::Axes, #rest>)
        });
        quote! {
            #header {
                type Output = #name #arguments;
                type Axes = #axes;
            }
        }
    }

    /// A transform cannot change the types of the fields, so it wraps or replaces the whole struct.
    fn retype(&self) -> TokenStream {
        let private = quote!(::isoshard::__private);
        let mut generics = self.generics.clone();
        generics.params.push(parse_quote!(__Change: #private::RetypeStruct<Self>));
        let header = self.header(generics, quote!(#private::Retype<__Change>), []);
        quote!(#header { type Output = __Change::Output; })
    }

    fn split_once(&self) -> TokenStream {
        let implemented = quote!(::isoshard::__private::SplitOnce);
        let trees = self.generic_fields().filter(|field| !field.constant);
        let predicates = trees.map(|Field { ty, .. }| parse_quote!(#ty: #implemented));
        let header = self.header(self.generics.clone(), implemented.clone(), predicates);
        quote!(#header {})
    }
}

impl<'a> Field<'a> {
    fn parse((field, member, variable): (&'a syn::Field, Member, Ident)) -> Result<Self> {
        let mut constant = false;
        for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("tree")) {
            attribute.parse_nested_meta(|option| {
                constant = option.path.is_ident("constant");
                if constant { Ok(()) } else { Err(option.error("expected `constant`")) }
            })?;
        }
        Ok(Field { member, variable, ty: &field.ty, constant })
    }

    /// The field's name and node. The span makes a missing impl an error at the field's type.
    fn take_apart(&self) -> TokenStream {
        let Field { member, variable, ty, constant } = self;
        let name = match member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(position) => position.index.to_string(),
        };
        let to_node = match constant {
            true => {
                quote_spanned!(ty.span()=> <#ty as ::isoshard::__private::Constant>::to_constant)
            }
            false => quote_spanned!(ty.span()=> <#ty as ::isoshard::Tree>::to_node),
        };
        quote!((#name, #to_node(#variable)))
    }

    fn put_together(&self, children: &Ident) -> TokenStream {
        let Field { ty, constant, .. } = self;
        let from_node = match constant {
            true => {
                quote_spanned!(ty.span()=> <#ty as ::isoshard::__private::Constant>::from_constant)
            }
            false => quote_spanned!(ty.span()=> <#ty as ::isoshard::Tree>::from_node),
        };
        quote!(#from_node(#children.next_node()))
    }
}
